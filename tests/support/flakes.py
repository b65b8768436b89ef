"""CI histories and JUnit reports for the tests and the benchmark of flakiness."""

from itertools import count
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from msgspec.structs import replace

from firstfault.core.events.test_results import JUnitResult, JUnitResults
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.identity import Job, Run, Step, Stream
from tests.support.clickhouse_events import LONG_AGO, REPO, finding

_numbers = count(1)


def ran(commit, attempt=1, *, failed=(), retried=(), report=None, name="unit", runner="", pr=None, **fields):
    """The events of a ten-minute job, later than all before. `report` maps tests to outcomes."""
    number = next(_numbers)
    run = Run(REPO, fields.pop("run", f"{commit:08}"), attempt, "CI", sha=f"{commit:040x}", pr=pr)
    job, at = Job(run, name, runner=runner), LONG_AGO + 60 * number
    events = []
    if report is not None:
        results = tuple(JUnitResult(test, outcome, 1, 1.0, 5.0) for test, outcome in report.items())
        events.append(
            JUnitResults(at=at, job=job, stream=Stream(f"s{number}", "rank"), part=0, results=results)
        )
        failed = [test for test, outcome in report.items() if outcome == "failed"]
        retried = [test for test, outcome in report.items() if outcome == "flaky"]
    fields = {"result": "failure" if failed else "success", "settled": True, "version": 1} | fields
    verdict = Verdict(
        at=at,
        repo=REPO,
        job_key=fields.pop("job_key", f"job-{number}"),
        job=job,
        started_at=at,
        finished_at=at + 600,
        streams=(StreamSummary(id=f"s{number}", kind="rank"),),
        failed_tests=tuple(failed),
        retried_tests=tuple(retried),
        tests_reported=len(report or ()),
        **fields,
    )
    return [*events, verdict]


class Leg(NamedTuple):
    result: str = "success"
    run: str = "9"
    attempt: int = 1
    hours: float = 1  # after the first
    sha: str = "a" * 40
    pr: int | None = None


FAILS = Leg("failure", hours=0)
# Python and SQL are both held to these: whether the first job is a flake, that job, and its other results.
EXAMPLES = {
    "alone": (False, FAILS),
    "next attempt": (True, FAILS, Leg(attempt=2)),
    "next attempt, days later": (True, FAILS, Leg(attempt=2, hours=100)),
    "third attempt": (True, FAILS, Leg("failure", attempt=2), Leg(attempt=3, hours=2)),
    "fails again": (False, FAILS, Leg("failure", attempt=2)),
    "cancelled": (False, FAILS, Leg("cancellation", attempt=2)),
    "earlier attempt": (False, FAILS._replace(attempt=2), Leg(hours=-1)),
    "new run": (True, FAILS, Leg(run="10", hours=36)),
    "new run, too late": (False, FAILS, Leg(run="10", hours=36.1)),
    "earlier run": (False, FAILS, Leg(run="8", hours=-1)),
    "higher number, same time": (True, FAILS, Leg(run="10", hours=0)),
    "lower number, same time": (False, FAILS, Leg(run="8", hours=0)),
    "new commit": (False, FAILS, Leg(run="10", sha="b" * 40)),
    "commit in capitals": (True, FAILS, Leg(run="10", sha="A" * 40)),
    "no commit, next attempt": (True, FAILS._replace(sha=""), Leg(attempt=2, sha="")),
    "no commit, new run": (False, FAILS._replace(sha=""), Leg(run="10", sha="")),
    "pull request": (True, FAILS._replace(pr=3), Leg(attempt=2, pr=3)),
    "push of a pull request's commit": (False, FAILS._replace(pr=3), Leg(run="10")),
    "leg beside it": (False, FAILS, Leg()),
    "all legs": (True, FAILS, Leg(attempt=2), Leg(attempt=2)),
    "two legs fail, one is rerun": (False, FAILS, FAILS, Leg(attempt=2)),
    "two legs fail, and are rerun in turn": (True, FAILS, FAILS, Leg(attempt=2), Leg(attempt=3, hours=2)),
    "one leg of two": (False, FAILS, Leg(attempt=2), Leg("failure", attempt=2)),
}


def verdicts_of(example):
    """The example's name is also that of its job, its step, its test and its signature."""
    verdicts = []
    for leg in EXAMPLES[example][1:]:
        fields = {"result": leg.result, "steps": (Step(example, leg.result),)}
        if leg.result == "failure":
            fields |= {"failed": [example], "findings": (replace(finding(step=example), signature=example),)}
        (verdict,) = ran(0, leg.attempt, run=leg.run, name=example, pr=leg.pr, **fields)
        job = replace(verdict.job, run=replace(verdict.job.run, sha=leg.sha, branch="main"))
        at = LONG_AGO + 3600 * leg.hours
        verdicts.append(replace(verdict, job=job, started_at=at, finished_at=at + 600))
    return verdicts


def case(name, inside="", classname="a.Sum", time="1"):
    return (
        f'<testcase classname={quoteattr(classname)} name={quoteattr(name)} time="{time}">{inside}</testcase>'
    )


def failure(message="expected 1, got 2", details=""):
    return f"<failure message={quoteattr(message)}>{details}</failure>"


def suite(*cases, name="sums", attributes=""):
    return "\n".join([f'<testsuite name="{name}" {attributes}>', *cases, "</testsuite>", ""])
