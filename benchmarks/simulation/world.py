"""A seeded repository that yields the events of its CI, and knows why each job failed.

It yields what the diagnose stage would, so no log is read. People act the same whatever they are told.
"""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random

from msgspec import structs

from benchmarks.simulation.assumptions import DAY, HOUR, MINUTE, Assumptions
from benchmarks.simulation.faults import JOBS, MINUTES, Problem, Symptom, source_file, with_failures
from benchmarks.simulation.troubles import Troubles
from firstfault.core.events.blame import VERSION_STEP
from firstfault.core.events.github import RunEnded
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestState
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.identity import Job, Repo, Run, Step, short_hash
from firstfault.core.messages import Event

REPO = Repo("example/models")
START = 1_799_020_800.0  # midnight UTC before a Monday
TICK = 15 * MINUTE

Process = Generator[float, None, None]  # yields how long it sleeps


@dataclass(frozen=True)
class Work:
    pr: int
    author: str
    modules: tuple[int, ...]
    paths: tuple[str, ...]


class World:
    def __init__(self, seed: int, assumptions: Assumptions) -> None:
        self.now = START
        self.truth: dict[str, tuple[Problem, ...]] = {}  # by job key, for each job that failed
        self._given = assumptions
        self._random = Random(seed)
        self._troubles = Troubles(self._random, assumptions, START)
        self._queue: list[tuple[float, int, Event | Process]] = []
        self._order, self._prs, self._runs = count(), count(1), count(1000)
        self._main = _sha("first")

    @property
    def planted(self) -> list[Problem]:
        """The base branch's breaks, the bad runners and the outages so far."""
        return self._troubles.planted

    def events(self) -> Iterator[Event]:
        """Yield every event once, in the order of `at`, with a Tick every quarter of an hour."""
        for process in (self._arrivals(), self._nights(), self._breaks()):
            self._at(START, process)
        for number in range(int(self._given.days * DAY / TICK)):
            self._at(START + number * TICK, Tick(at=START + number * TICK, since=START))
        while self._queue[0][0] < START + self._given.days * DAY:
            self.now, _, item = heapq.heappop(self._queue)
            if isinstance(item, Event):
                yield item
            elif (pause := next(item, None)) is not None:
                self._at(self.now + pause, item)

    def _at(self, time: float, item: Event | Process) -> None:
        heapq.heappush(self._queue, (time, next(self._order), item))

    def _arrivals(self) -> Process:
        """Four pull requests in five are opened in the twelve hours of the day."""
        while True:
            yield self._random.expovariate(1.6 * self._given.pull_requests_a_day / DAY)
            day, second = divmod(self.now - START, DAY)
            share = (1 if 8 * HOUR <= second < 20 * HOUR else 1 / 4) * (1 if day % 7 < 5 else 1 / 3)
            if self._random.random() < share:
                self._at(self.now, self._pull_request(self._work()))

    def _nights(self) -> Process:
        while True:
            self._at(self.now, self._base_run("schedule"))
            yield DAY

    def _breaks(self) -> Process:
        """A change that passed by itself breaks the base branch, and is reverted hours later."""
        while True:
            yield self._random.expovariate(1 / self._given.base_break_every)
            work = self._work(code=True)
            broken = self._troubles.break_base(work.modules, work.pr, self.now)
            self._merge(work, _sha(work.pr))
            yield broken.end - self.now
            revert = replace(work, pr=next(self._prs), author="maintainer")
            self._merge(revert, _sha(revert.pr))
            if self._random.random() < self._given.relanded:
                again = replace(work, pr=next(self._prs))
                regression = Problem("regression", broken.symptoms, variant="relanded", pr=again.pr)
                self._at(self.now + 5 * MINUTE, self._pull_request(again, regression))

    def _work(self, code: bool = False) -> Work:
        random, pr = self._random, next(self._prs)
        author = f"author-{int(self._given.authors * random.random() ** 2)}"
        if not code and random.random() < 0.15:
            return Work(pr, author, (), (random.choice([f"docs/page{pr}.md", f"configs/model{pr}.yaml"]),))
        # Some modules change far more often than others.
        size = 1 + int(random.expovariate(0.5))
        modules = tuple({int(self._given.modules * random.random() ** 2): None for _ in range(size)})
        setup = ("requirements.txt",) if random.random() < 0.05 else ()
        return Work(pr, author, modules, (*map(source_file, modules), *setup))

    def _pull_request(self, work: Work, regression: Problem | None = None) -> Process:
        random, given = self._random, self._given
        for push in count():
            sha = _sha(work.pr, push)
            if regression is None and work.modules and random.random() < given.regressions:
                regression = self._troubles.regression(work.modules, work.pr, self.now)
            self._announce(work, sha, "open")
            run = self._run(sha, "pull_request", f"topic-{work.pr}", work.pr)
            before = regression.failures if regression else 0
            yield from self._attempts(run, regression)
            yield random.expovariate(1 / (3 * HOUR))
            # A race that nobody saw is taken to be found in review.
            if regression is None and random.random() < 0.5:
                break
            if regression and (regression.failures == before or random.random() > given.regression_stays):
                regression = None
        if random.random() < 0.85:
            self._merge(work, sha)
        else:
            self._announce(work, sha, "closed")

    def _announce(self, work: Work, sha: str, state: PullRequestState) -> None:
        event = PullRequestChanged(
            at=self.now,
            repo=REPO,
            pr=work.pr,
            state=state,
            author=work.author,
            head=sha,
            base="main",
            paths=work.paths,
        )
        self._at(self.now, event)

    def _merge(self, work: Work, head: str) -> None:
        self._announce(work, head, "merged")
        self._main = _sha("merge", work.pr)
        self._at(self.now, self._base_run("push"))

    def _base_run(self, trigger: str) -> Process:
        return self._attempts(self._run(self._main, trigger, "main", None), None)

    def _run(self, sha: str, trigger: str, branch: str, pr: int | None) -> Run:
        number = str(next(self._runs))
        url = f"https://github.com/{REPO.name}/actions/runs/{number}"
        return Run(REPO, number, 1, "CI", sha, branch, "main" if pr else "", pr, trigger, url)

    def _attempts(self, run: Run, regression: Problem | None) -> Process:
        given, names, code_at = self._given, list(JOBS), self.now
        for attempt in (1, 2, 3):
            run = structs.replace(run, attempt=attempt)
            verdicts = [self._job(run, name, code_at, regression) for name in names]
            failed = [verdict for verdict in verdicts if verdict.result == "failure"]
            ended_at = max(verdict.at for verdict in verdicts) + 1
            ids = tuple(verdict.job.id for verdict in verdicts)
            result = failed[0].result if failed else "success"
            self._at(ended_at, RunEnded(at=ended_at, repo=REPO, run=run, result=result, jobs=ids))
            yield ended_at - self.now
            is_real = any(regression in self.truth[verdict.job_key] for verdict in failed)
            will = given.reruns_regression if is_real else given.reruns_unrelated
            if not failed or self._random.random() > (will if run.pr else given.reruns_base):
                return
            yield self._random.expovariate(1 / (30 * MINUTE))
            names = [verdict.job.name for verdict in failed]

    def _job(self, run: Run, name: str, code_at: float, regression: Problem | None) -> Verdict:
        random = self._random
        runner = f"runner-{random.randrange(self._given.runners)}"
        started_at = self.now + random.expovariate(1 / (2 * MINUTE))
        struck = self._troubles.strike(name, runner, code_at, started_at, regression)
        symptoms: list[Symptom] = [symptom for _, symptom in struck]
        random.shuffle(symptoms)
        ended_at = started_at + MINUTES[name] * MINUTE * random.uniform(0.3 if struck else 0.9, 1.1)
        key, number = f"{run.attempt_key}/{name}", str(next(self._order))
        if struck:
            self.truth[key] = tuple(dict.fromkeys(problem for problem, _ in struck))
        verdict = Verdict(
            at=ended_at,
            repo=REPO,
            job_key=key,
            version=int(ended_at * 1000) * VERSION_STEP,
            job=Job(run, name, id=number, runner=runner, url=f"{run.url}/job/{number}"),
            result="failure" if struck else "success",
            settled=True,
            queued_at=self.now,
            started_at=started_at,
            finished_at=ended_at,
            steps=(Step("run", "failure" if struck else "success", 1),),
            streams=(StreamSummary(id="log", kind="finished", lines=100, trusted=True),),
            # None is marked certain, so any but the first could be taken for noise.
            findings=tuple(symptom.finding(key) for symptom in symptoms),
            failed_tests=tuple(dict.fromkeys(symptom.test for symptom in symptoms if symptom.test)),
            analysis="simulated",
        )
        self._at(ended_at, verdict := with_failures(verdict))
        return verdict


def _sha(*parts: object) -> str:
    return short_hash(*parts, length=40)
