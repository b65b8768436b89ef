"""A repository with 10,000 runs, for tests of what people can find in it.

Its verdicts go straight into the store, in one insert. The names below say where each person's story is.
To add one, give `long_history` settings, and then use `write` and `incident` of the pages that it yields.
"""

from contextlib import contextmanager

from msgspec.structs import replace

from firstfault.core.events.jobs import LogChunk
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.failures import Failure, FailureSet, pack
from firstfault.core.findings import Finding, Words
from firstfault.core.identity import Job, Run, Step, Stream, short_hash
from firstfault.core.losses import LossCheck
from firstfault.streams.report.gate.results import result_of
from firstfault.streams.report.gate.view import GATES, CaseView, GateView, GroupView
from tests.support.incidents import REPO
from tests.support.pages import loss_points, served_pages

RUNS = 10_000
MINUTE, HOUR, DAY = 60, 3_600, 86_400
JOBS = ("build", "distributed", "lint", "unit")

# The author's pull request is three weeks old. Its head failed two jobs, and one was rerun.
AUTHOR, AUTHORS_PR, AUTHORS_RUN = "author-z", 7_001, "20002"
AUTHORS_ERROR = "E   KeyError: 'messages'"
# The reviewer's diverged in one case and drifted in two.
REVIEWERS_PR, REVIEWERS_RUN, DIVERGED_CASE = 7_002, "20003", "sft"
# Of the last commits on main, one broke two jobs, which still fail. An earlier break was mended.
COMMITS, FIRST_BAD, MENDED = 30, 24, range(8, 12)
BREAK = "kernels/rope.c:3:5: error: unknown type name 'tensor'"
FLAKY_TEST, FLAKES, FLAKY_RUNNER = "tests/test_io.py::test_save", 60, "runner-7"
FLAKY_ERROR = "E   TimeoutError: the lock was not released"

SETTINGS = f"""
[[gates]]
repo = "{REPO.name}"
groups = [{{ name = "training", members = ["reviewer-a"] }}]
expect = [{{ cases = ["sft", "dpo", "lora"], hardware = "A100" }}]
"""


def sha(name):
    return short_hash(name, length=40)


def main_run(number):
    return Run(REPO, str(30_000 + number), workflow="CI", sha=sha(number), branch="main", trigger="push")


def pr_run(run, pr, push=0):
    where = {"branch": f"topic-{pr}", "base_branch": "main", "pr": pr, "trigger": "pull_request"}
    return Run(REPO, run, workflow="CI", sha=sha((pr, push)), **where)


def job(run, name, at, error="", category="test_failure", test="", runner="runner-1", **fields):
    """Return a job's verdict, and its log if it has an error. That is on line 3."""
    who, stream = Job(run, name, runner=runner, hardware="A100"), f"log-{name}"
    result = fields.pop("result", "failure" if error else "success")
    words = Words(f"The test `{test}` failed." if test else "The step stopped with an error.", "")
    place = {
        "id": short_hash(run.key, name),
        "stream": stream,
        "step": name,
        "line": 3,
        "lines": (3, 3),
        "text": error,
    }
    finding = Finding(
        category=category, signature=short_hash(error), cause=words, advice=Words("Fix it.", ""), **place
    )
    if test:
        failure = Failure(
            kind="test", subject=test, error=finding.signature, text=error, stream=stream, line=3
        )
        failures = FailureSet(pack([failure]), whole=True, quoted={finding.id: failure.id})
        fields |= {"failed_tests": (test,), "failures": failures}
    verdict = Verdict(
        at=at,
        repo=run.repo,
        job_key=name,
        version=1,
        job=who,
        result=result,
        settled=True,
        findings=(finding,) if error else (),
        started_at=at,
        finished_at=at + 4 * MINUTE,
        steps=(Step(name, result),),
        streams=(StreamSummary(id=stream, kind="finished", lines=4),),
    )
    data = f"starting\nworking\n{error}\nFAILED {test}\n".encode()
    log = LogChunk(at=at, job=who, stream=Stream(stream, "finished"), offset=0, line=1, data=data)
    return [replace(verdict, **fields), *([log] if error else [])]


def jobs(run, at, **errors):
    return [event for name in JOBS for event in job(run, name, at, **errors.get(name, {}))]


def opened(pr, author, at, push=0):
    return PullRequestChanged(
        at=at, repo=REPO, pr=pr, state="open", author=author, head=sha((pr, push)), base="main"
    )


def _authors_story(at):
    head = pr_run(AUTHORS_RUN, AUTHORS_PR, push=1)
    own = {"error": AUTHORS_ERROR, "test": "tests/test_chat.py::test_collate"}
    network = {"error": "curl: (6) Could not resolve host", "category": "network"}
    yield from (opened(AUTHORS_PR, AUTHOR, at), *jobs(pr_run("20001", AUTHORS_PR), at))
    yield from (
        opened(AUTHORS_PR, AUTHOR, at + HOUR, push=1),
        *jobs(head, at + HOUR, unit=own, build=network),
    )
    yield from job(replace(head, attempt=2), "build", at + 2 * HOUR)


def _reviewers_story(at):
    """Return its events and its gate."""
    run = pr_run(REVIEWERS_RUN, REVIEWERS_PR)
    events, cases = [opened(REVIEWERS_PR, "author-y", at)], []
    for case, verdict, off in (("dpo", "drift", 1e-4), ("lora", "drift", 2e-4), ("sft", "diverged", 0.5)):
        counts = {"compared": 3, "mismatched": 1, "first_mismatch": 3, "max_abs_diff": off, "final": True}
        check = LossCheck(
            case=case, hardware="A100", verdict=verdict, stream="console", digest=case, **counts
        )
        (checked,) = job(run, case, at, loss_checks=(check,))
        events += [checked, loss_points(run, case, [3.0, 2.0, 1.0 + off], [3.0, 2.0, 1.0])]
        result = result_of(checked, check, recording=case)
        cases.append(CaseView(case=case, hardware="A100", standing=result.standing, result=result))
    groups = (GroupView(name="training", members=("reviewer-a",)),)
    return events, GateView(phase="approval", head=run.sha, base="main", cases=tuple(cases), groups=groups)


def _mains_story(now):
    broken = {"error": BREAK, "category": "compile_error"}
    untidy = {"error": "train.py:1:8: F401 `os` imported but unused", "category": "lint"}
    for number in range(COMMITS):
        errors = {"build": broken, "distributed": broken} if number >= FIRST_BAD else {}
        errors |= {"lint": untidy} if number in MENDED else {}
        yield from jobs(main_run(number), now - (COMMITS - number) * HOUR, **errors)


def _flakes(now):
    for number in range(FLAKES):
        run, at = pr_run(str(21_000 + number), 8_000 + number), now - 3 * DAY - number * 9 * HOUR
        runner = FLAKY_RUNNER if number % 6 else "runner-2"
        yield from job(run, "unit", at, FLAKY_ERROR, test=FLAKY_TEST, runner=runner)
        yield from job(replace(run, attempt=2), "unit", at + 10 * MINUTE)


def _routine(now, count):
    """Passing runs over four weeks, four to a pull request and then a push to main. They end two days ago."""
    (passed,) = job(main_run(0), "unit", now)
    for number in range(count):
        at, pr = now - 30 * DAY + number * 28 * DAY / count, number // 5 + 1
        run = pr_run(str(number + 1), pr, push=number % 5)
        if number % 5 == 4:
            run = replace(main_run(number + COMMITS), id=run.id)
            yield replace(opened(pr, f"author-{pr % 20}", at, push=3), state="merged")
        for name in JOBS if number > count - 100 else ("unit",):
            who = Job(run, name, runner=f"runner-{number % 8}", hardware="A100")
            yield replace(passed, job=who, job_key=name, started_at=at, finished_at=at + 4 * MINUTE)


@contextmanager
def long_history(folder, toml=""):
    """Yield `served_pages` that hold it."""
    with served_pages(folder, SETTINGS + toml) as pages:
        now = pages.duty.now
        reviewed, gate = _reviewers_story(now - 9 * DAY)
        stories = [*_authors_story(now - 21 * DAY), *reviewed, *_mains_story(now), *_flakes(now)]
        told = {event.job.run.id for event in stories if isinstance(event, Verdict)}
        pages.write(*stories, *_routine(now, RUNS - len(told)))
        gates = {REVIEWERS_PR: gate, AUTHORS_PR: GateView(phase="open", head=sha((AUTHORS_PR, 1)))}
        pages.host.publish([GATES.update(f"{REPO.key}/{pr}", gates[pr], version=1, at=now) for pr in gates])
        yield pages
