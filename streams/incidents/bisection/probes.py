"""Cuts a job's verdict down to what a search compares."""

import math
import re
from itertools import takewhile

from firstfault.core.bisection import Probe, ProbeFault
from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure
from firstfault.core.findings import Finding
from firstfault.core.identity import FAILED, short_hash
from firstfault.core.text.decoding import shorten
from firstfault.streams.diagnose.failures.messages import steady
from firstfault.streams.diagnose.findings.signatures import without_prefix
from firstfault.streams.history.failures import failure_of, faults_of

MAX_FAULTS = 200
_NO_MESSAGE = re.compile(r"[\w.]+:?")  # such as a bare AssertionError


def probe_of(verdict: Verdict, sha: str, most: int = MAX_FAULTS) -> Probe:
    faults = list({fault.key: fault for fault in _faults(verdict)}.values())
    return Probe(
        sha=sha,
        passed=verdict.result == "success" and not faults,
        faults=tuple(faults[:most]),
        whole=not faults or (verdict.failures.whole and len(faults) <= most),
        kpis={kpi.name: kpi.value for kpi in reversed(verdict.kpis) if math.isfinite(kpi.value)},
        url=verdict.job.url[:300],
    )


def _faults(verdict: Verdict) -> list[ProbeFault]:
    """Its root causes, and then the failed tests and diagnostics that those do not quote."""
    findings = faults_of(verdict) if verdict.result in FAILED else []
    findings += [finding for finding in verdict.findings if finding.sure_category == "loss_nan"]
    listed = {one.id: one for one in verdict.failures.members if one.kind in ("test", "diagnostic")}
    faults = []
    for finding in findings:
        if member := listed.get(verdict.failures.quoted.get(finding.id, b"")):
            faults.append(_of_member(member))
        else:
            faults.append(_of_finding(verdict, finding))
    return faults + [_of_member(member) for member in listed.values() if verdict.result in FAILED]


def _of_finding(verdict: Verdict, finding: Finding) -> ProbeFault:
    """Where its own line would fit other failures too, what else is known tells them apart."""
    key, text, details = failure_of(verdict, finding), finding.text, []
    if finding.generic:
        members = verdict.failures.members
        details = [one.subject for one in members if (one.kind, one.step) == ("status", finding.step)]
        text = f"{text} (exit status {details[0]})" if details else text or "no output"
    elif _NO_MESSAGE.fullmatch(without_prefix(text)):
        above = map(without_prefix, takewhile(finding.text.__ne__, finding.excerpt))
        details = [line for line in above if re.search(r"\w", line)][-1:]
        text = " at ".join([text, *details])
    return ProbeFault(short_hash(key.key, *map(steady, details)), shorten(text.strip(), 200), key.values)


def _of_member(member: Failure) -> ProbeFault:
    text = shorten(member.text if member.kind == "diagnostic" else f"{member.subject}: {member.text}", 200)
    return ProbeFault(short_hash(member.kind, member.subject, member.error), text, member.values)
