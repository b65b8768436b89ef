"""One job in which a test or a signature occurred, and the way to its line."""

from typing import NamedTuple

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.links import log_path, page_path, run_path
from firstfault.sinks.clickhouse.occurrences import Subject
from firstfault.streams.diagnose.findings.signatures import stable_test_id


class ShownOccurrence(NamedTuple):
    job: Verdict
    finding: Finding | None  # most of a job's failed tests have none of their own
    test: str  # empty where the finding is about none
    text: str
    path: str


def occurrence(subject: Subject, job: Verdict) -> ShownOccurrence:
    return (_of_test if subject.kind == "test" else _of_signature)(subject.name, job)


def _of_signature(signature: str, job: Verdict) -> ShownOccurrence:
    finding = next((one for one in job.findings if one.signature == signature), None)
    own_page = run_path(job.job.run, job.job_key)
    if finding is None:  # a newer verdict has withdrawn it
        return ShownOccurrence(job, None, "", "", own_page)
    quoted = job.failures.quoted.get(finding.id)
    named = {one.subject for one in job.failures.members if one.kind == "test" and one.id == quoted}
    test = next((test for test in job.failed_tests if named and stable_test_id(test) in named), "")
    return ShownOccurrence(
        job, finding, test, finding.text, _line(job, finding.stream, finding.line) or own_page
    )


def _of_test(test: str, job: Verdict) -> ShownOccurrence:
    run, name = job.job.run, stable_test_id(test)
    search = page_path("/test/line", run.repo, name=test, run=run.id, attempt=run.attempt, job=job.job_key)
    failures = (one for one in job.failures.members if one.kind in ("test", "retried"))
    if not (failure := next((one for one in failures if one.subject == name), None)):
        return ShownOccurrence(job, None, test, "", search)
    finding = next((one for one in job.findings if job.failures.quoted.get(one.id) == failure.id), None)
    return ShownOccurrence(
        job, finding, test, failure.text, _line(job, failure.stream, failure.line) or search
    )


def _line(job: Verdict, stream: str, line: int) -> str:
    """Empty for what a JUnit report or the CI has said, since no lines of those are stored."""
    is_stored = any(one.id == stream and one.lines for one in job.streams)
    return log_path(job.job.run, stream, line) if line and is_stored else ""
