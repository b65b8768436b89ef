"""The public JSON of `analyze` and the HTTP API. Fields may be added, never changed or removed."""

from collections import Counter

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Language
from firstfault.core.kpis import kpi_json
from firstfault.core.losses import loss_check_json
from firstfault.core.versions import VersionChanges
from firstfault.streams.report.summary.json_types import FindingJson, JobJson, RunJson, VersionChangesJson
from firstfault.streams.report.summary.run import RunSummary


def run_json(summary: RunSummary, language: Language = "en", explain: bool = False) -> RunJson:
    return {
        "summary": {
            "standing": summary.standing,
            "headlines": [line.words for line in summary.headlines(language)],
            "causes": summary.totals.causes,
            "faults": [
                {"finding": fault.finding.id, "struck": fault.struck, "took_down": fault.took_down}
                for fault in summary.totals.faults()
            ],
            "results": summary.totals.results,
            "losses": dict(Counter(check.verdict for _, check in summary.checks)),
            "changed_lines": [
                {
                    "finding": finding,
                    "file": file,
                    "line": line,
                    "certain": certain,
                    "diff": list(map(str, rows)),
                }
                for finding, (file, line, certain, rows) in summary.changed.items()
            ],
        },
        "jobs": [job_json(verdict, language, explain) for verdict in summary.jobs],
    }


def job_json(verdict: Verdict, language: Language = "en", explain: bool = False) -> JobJson:
    sources = {stream.id: stream.source for stream in verdict.streams}
    fields: JobJson = {
        "name": verdict.job.name,
        "source": verdict.source,
        "attempt": verdict.job.run.attempt,
        "settled": verdict.settled,
        "partial": verdict.partial,
        "truncated": verdict.truncated,
        "result": verdict.result,
        "quarantined": bool(verdict.quarantined_steps),
        "findings": [_finding(f, sources.get(f.stream, ""), language, explain) for f in verdict.findings],
        "failed_tests": list(verdict.failed_tests),
        "failed_test_count": verdict.failed_test_count,
        "loss_checks": [loss_check_json(check) for check in verdict.loss_checks],
        "kpis": [kpi_json(kpi) for kpi in verdict.kpis],
        "version_changes": _version_changes(verdict.version_changes) if verdict.version_changes else None,
        "analysis": verdict.analysis,
    }
    return {**fields, "unread": list(verdict.unread)} if verdict.unread else fields


def _version_changes(changes: VersionChanges) -> VersionChangesJson:
    return {
        "changes": [{"name": one.name, "before": one.before, "after": one.after} for one in changes.listed],
        "count": changes.count,
        "url": changes.url or None,
    }


def _finding(finding: Finding, source: str, language: Language, explain: bool) -> FindingJson:
    fields: FindingJson = {
        "id": finding.id,
        "category": finding.category,
        "role": finding.role,
        "caused_by": finding.caused_by,
        "blame": finding.blame,
        "evidence": [
            {"kind": evidence.kind, "text": evidence.says.say(language), "url": evidence.url or None}
            for evidence in finding.evidence
        ],
        "transient": finding.transient,
        "step": finding.step,
        "rank": finding.rank,
        "source": source,
        "line": finding.line,
        "text": finding.text,
        "lines": list(finding.lines),
        "excerpt": list(finding.excerpt),
        "signature": finding.signature,
        "generic": finding.generic,
        "rule": finding.rule or None,
        "cause": finding.cause.say(language),
        "advice": finding.advice.say(language),
        "own_code": [{"file": p.file, "line": p.line, "function": p.function} for p in finding.own_code],
        "reproduce": finding.reproduce or None,
    }
    return {**fields, "why": list(finding.why)} if explain else fields
