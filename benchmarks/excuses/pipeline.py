"""Sends real output through diagnosis and blame, as an agent would, and reads what the author is told."""

from itertools import count

from msgspec.structs import replace

from benchmarks.excuses.projects import Output
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import EXCUSES, Finding
from firstfault.core.identity import Job, Run, Stream
from firstfault.core.text.redaction import Redactor
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import read_report
from tests.support.runners import REPO, Command, pipeline_rig

MINUTES_BETWEEN_RUNS = 45


class Repository:
    def __init__(self) -> None:
        self._rig, self._numbers = pipeline_rig(), count(1)

    def on_main(self, output: Output) -> Run:
        number = next(self._numbers)
        return self._play(Run(REPO, str(number), sha=f"{number:040x}", branch="main"), output)

    def pull_request(self, paths: list[str], output: Output) -> Run:
        number = next(self._numbers)
        run = Run(REPO, str(number), sha=f"{number:040x}", branch="topic", base_branch="main", pr=number)
        about = {"pr": number, "author": f"author-{number}", "head": run.sha, "paths": tuple(paths)}
        self._rig.send(PullRequestChanged(at=self._rig.now, repo=REPO, state="open", base="main", **about))
        return self._play(run, output)

    def rerun(self, run: Run, output: Output) -> None:
        self._play(replace(run, attempt=run.attempt + 1), output)

    def findings(self, run: Run) -> list[list[Finding]]:
        """The root causes in each version of its verdict that has blame."""
        verdicts = (
            verdict for verdict in self._rig.all(Verdict) if verdict.job.run == run and verdict.settled
        )
        roots = ([f for f in verdict.findings if f.role == "root_cause"] for verdict in verdicts)
        return [findings for findings in roots if findings and findings[0].evidence]

    def _play(self, run: Run, output: Output) -> Run:
        rig, job = self._rig, Job(run, "check")
        rig.wait(60 * MINUTES_BETWEEN_RUNS)
        command = Command(rig, job).print(Redactor().redact(output.log).decode())
        stream = Stream("report", "rank", "report.xml")
        if output.report:
            rig.send(*report_events([read_report([output.report], stream.source)], job, stream, rig.now))
        command.exit(output.status, streams=(stream.id,) if output.report else ())
        return run


def is_excused(findings: list[Finding]) -> bool:
    return all(finding.blame in EXCUSES for finding in findings)
