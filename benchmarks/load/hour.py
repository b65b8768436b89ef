"""One repository's busiest hour, as the events that its code host and its runners would send.

A pull request is pushed one to three times, and one in three is merged, which runs the workflow on main.
Every job is reported when it starts, and again with its log when it ends. Trainings also run under the agent.
"""

from collections.abc import Iterator
from itertools import count
from random import Random

from msgspec.structs import replace

from firstfault.core.events.github import RunEnded
from firstfault.core.events.jobs import CommandFinished, CommandStarted, JobReported
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.identity import Job, Repo, Result, Run, Stream, short_hash
from firstfault.core.messages import Event
from firstfault.core.text.redaction import Redactor
from firstfault.producers.chunking import Chunker

REPO = Repo("example/models")
JOBS = (*(f"unit ({shard})" for shard in range(25)), *(f"train ({case})" for case in range(3)))
MINUTE = 60.0
OPENS_EVERY = 12.0  # seconds, so 300 pull requests open in an hour
PUSHES_EVERY = 8 * MINUTE
RUNNERS, AUTHORS, MODULES = 900, 60, 200

REGRESSIONS = 0.2  # of pushes; each fails one to four jobs
FLAKES, FLAKY_TESTS = 0.015, 2  # of jobs, and in each job
NETWORK_ERRORS = 0.003  # of jobs
MAIN_BREAKS_EVERY, MAIN_BROKEN_FOR = 15 * MINUTE, 4 * MINUTE  # in one job, of every run that starts then

ROUTINE = "".join(f"tests/test_ops.py::test_shape[{n}] PASSED\n" for n in range(20))
NETWORK_ERROR = "curl: (56) Recv failure: Connection reset by peer\n"


class Hour:
    def __init__(self, pull_requests: int, start: float) -> None:
        self._start, self._chance, self._numbers = start, Random(1), count(1000)
        events = (event for pr in range(1, pull_requests + 1) for event in self._pull_request(pr))
        self.events = sorted(events, key=lambda event: event.at)

    def _pull_request(self, pr: int) -> Iterator[Event]:
        chance, at = self._chance, self._start + pr * OPENS_EVERY
        module, author = chance.randrange(MODULES), f"author-{chance.randrange(AUTHORS)}"
        pushes, paths = chance.sample(range(10**6), 1 + pr % 3), (f"src/part{module}.py",)
        for push in pushes:
            sha = short_hash(push, length=40)
            change = PullRequestChanged(
                at=at, repo=REPO, pr=pr, state="open", author=author, head=sha, base="main", paths=paths
            )
            yield change
            broken = chance.sample(JOBS, chance.randint(1, 4)) if chance.random() < REGRESSIONS else []
            errors = dict.fromkeys(broken, _failed_test(f"part{module}", f"KeyError: 'option_{pr}'"))
            yield from self._run(Run(REPO, "", 1, "CI", sha, f"topic-{pr}", "main", pr), at, errors)
            at += PUSHES_EVERY
        if pr // 3 % 3 == 0:
            yield replace(change, at=at, state="merged")
            yield from self._run(Run(REPO, "", 1, "CI", short_hash(sha, length=40), "main"), at, {})

    def _run(self, run: Run, at: float, errors: dict[str, str]) -> Iterator[Event]:
        """Jobs that fail are run once more."""
        run = replace(run, id=str(next(self._numbers)), trigger="pull_request" if run.pr else "push")
        breakage, since = divmod(at - self._start, MAIN_BREAKS_EVERY)
        if since > MAIN_BREAKS_EVERY - MAIN_BROKEN_FOR:
            name = JOBS[int(breakage) % len(JOBS)]
            errors = {name: _failed_test("loader", f"ImportError: no name 'v{breakage:.0f}'")} | errors
        names = list(JOBS)
        for attempt in (1, 2):
            run = replace(run, attempt=attempt)
            printed = {name: errors.get(name) or self._bad_luck(name) for name in names}
            jobs = [Job(run, name, str(next(self._numbers)), runner=self._runner()) for name in names]
            events = [event for job in jobs for event in self._job(job, at, printed[job.name])]
            names, at = [name for name in names if printed[name]], max(event.at for event in events) + 1
            ids = tuple(job.id for job in jobs)
            yield from events
            yield RunEnded(at=at, repo=REPO, run=run, result="failure" if names else "success", jobs=ids)
            if not names:
                return

    def _runner(self) -> str:
        return f"runner-{self._chance.randrange(RUNNERS)}"

    def _bad_luck(self, name: str) -> str:
        luck, test = self._chance.random(), f"race_{JOBS.index(name)}_{self._chance.randrange(FLAKY_TESTS)}"
        if luck < FLAKES:
            return _failed_test(test, f"AssertionError: {test} saw no event")
        return NETWORK_ERROR if luck < FLAKES + NETWORK_ERRORS else ""

    def _job(self, job: Job, queued_at: float, error: str) -> Iterator[Event]:
        began = queued_at + self._chance.uniform(1, 20)
        ended, text = began + self._chance.uniform(1, 3.5) * MINUTE, (ROUTINE + error).encode()
        report = JobReported(
            at=began, job=job, trusted=True, result="running", queued_at=queued_at, started_at=began
        )
        yield report
        if job.name.startswith("train"):
            console = Stream(f"r-{job.id}.console", "console")
            yield CommandStarted(at=began, job=job, stream=console)
            yield from _chunks(job, console, text, ended - 5)
            yield CommandFinished(at=ended - 5, job=job, stream=console, exit_code=int(bool(error)))
        log = Stream(f"log-{job.id}", "finished")
        result: Result = "failure" if error else "success"
        yield replace(report, at=ended, result=result, finished_at=ended, streams=(log.id,))
        yield from (replace(event, trusted=True) for event in _chunks(job, log, text, ended))


def _chunks(job: Job, stream: Stream, text: bytes, at: float) -> list[Event]:
    chunker = Chunker(job, stream, Redactor())
    return [*chunker.feed(text, at), *chunker.close(at)]


def _failed_test(subject: str, error: str) -> str:
    return f"FAILED tests/test_{subject}.py::test_{subject} - {error}\n=== 1 failed, 20 passed in 61s ===\n"
