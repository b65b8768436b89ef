"""From the commits and the runs so far: the next run, or the answer and its evidence.

Every commit has a chance of being the culprit, and so has none of them. No run is taken at its word: each
only moves those chances, so a flake or an outlier costs more runs and not a wrong answer.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from statistics import median

from msgspec.structs import replace

from firstfault.core.bisection import Answer, Difference, Ending, Probe, Tested
from firstfault.streams.incidents.bisection import likelihood
from firstfault.streams.incidents.bisection.commits import CommitRange
from firstfault.streams.incidents.bisection.ends import (
    MAX_ROUNDS,
    TRIES,
    Ends,
    Next,
    compare_ends,
    shows_drift,
    shows_fault,
)

DOUBT = 1 / 3000  # that is left when the search ends
_NOT_IN_CODE, _SURE_NOT_IN_CODE = 0.1, 0.98  # its chance at first, and when that is the answer
_LIKELY, _SHOWN_ENOUGH = 0.9, 10


def search(commits: CommitRange, probes: Sequence[Probe], budget: int, kpi: str = "") -> Next | Answer:
    """`probes` are in the order in which they were asked for."""
    spent = len(probes) >= budget
    step = difference_of(commits, probes, kpi)
    if isinstance(step, Difference):
        step = _searched(commits, probes, step, spent)
    if isinstance(step, Next) and not spent:
        return step
    return replace(step if isinstance(step, Answer) else Answer(ending="unconfirmed"), probes=len(probes))


def difference_of(commits: CommitRange, probes: Sequence[Probe], kpi: str) -> Difference | Next | Answer:
    """The first runs settle it. Later ones may have stopped early, and could not tell of another."""
    found = compare_ends(commits.good, commits.bad, Ends((), ()), kpi)
    for count in range(1, len(probes) + 1):
        if isinstance(found, Next):
            found = compare_ends(commits.good, commits.bad, _ends(commits, probes[:count]), kpi)
    return found


def _ends(commits: CommitRange, probes: Sequence[Probe]) -> Ends:
    return Ends(*([probe for probe in probes if probe.sha == end] for end in (commits.good, commits.bad)))


def _searched(commits: CommitRange, probes: Sequence[Probe], found: Difference, spent: bool) -> Next | Answer:
    def by(read: Callable[[Probe], float | None]) -> Next | Answer:
        return _Evidence(commits, probes, found, read).step(spent)

    ends, drift = _ends(commits, probes), found.drift
    if found.fault:
        return by(partial(shows_fault, fault=found.fault, ends=ends))
    if not drift:
        return by(lambda probe: probe.kpis.get(found.kpi))
    # First the bad end's very values, so that a drift which was reverted since is passed over.
    steady = all(run.drift in (drift, None) for run in ends.bad)
    step = by(partial(shows_drift, drift=drift, same_value=steady))
    if not (isinstance(step, Answer) and step.culprit and steady):
        return step
    parents = commits.parents[step.culprit]
    if not any(probe.sha in parents and shows_drift(probe, drift, False) for probe in probes):
        return step
    first = by(partial(shows_drift, drift=drift, same_value=False))
    if isinstance(first, Answer) and any(
        probe.sha == first.culprit and probe.drift != drift for probe in probes
    ):
        return replace(first, moved_again=step.culprit)
    return first


class _Evidence:
    def __init__(
        self,
        commits: CommitRange,
        probes: Sequence[Probe],
        difference: Difference,
        read: Callable[[Probe], float | None],
    ) -> None:
        self.commits, self.difference = commits, difference
        self.results = defaultdict[str, list[float]](list)
        self.skips = Counter[str]()
        self.urls = {probe.sha: probe.url for probe in probes}
        for probe in probes:
            if (result := read(probe)) is None:
                self.skips[probe.sha] += 1
            else:
                self.results[probe.sha].append(result)
        self.unusable = {sha for sha in self.skips if not self.results[sha]}

    def step(self, spent: bool) -> Next | Answer:
        commits = self.commits
        if commits.good in self.unusable:
            again = self.skips[commits.good] < TRIES and not spent
            return self._run(commits.good) if again else self._answer("cannot_run")
        *chances, not_in_code = self._chances()
        if not_in_code >= _SURE_NOT_IN_CODE and self.difference.kpi:
            return Answer(ending="no_difference")  # the ends only seemed to differ
        if not_in_code >= _SURE_NOT_IN_CODE and self._showed(commits.good) > 1:
            return self._answer("not_in_code")
        likeliest = max(range(len(chances)), key=chances.__getitem__)
        alike = commits.alike(likeliest, self.unusable)
        suspects, chance = [commits.commits[n].sha for n in alike], sum(chances[n] for n in alike)
        if chance >= 1 - DOUBT:
            return self._conclude(suspects, spent)
        if spent:
            left = [commit.sha for commit, own in zip(commits.commits, chances, strict=True) if own > DOUBT]
            is_range = len(left) > 1 and not_in_code < 1 - _LIKELY
            return self._answer("unconfirmed", suspects if chance >= _LIKELY else left if is_range else ())
        sha = self._halving(chances, not_in_code)
        # That a parent never shows it means little until the bad code has shown it about as often.
        shown = sum(map(self._showed, list(self.results)))
        lopsided = chance >= _LIKELY and 0 < shown <= min(len(self.results[sha]), _SHOWN_ENOUGH)
        return self._run(suspects[-1] if lopsided and suspects[-1] not in self.unusable else sha)

    def _chances(self) -> list[float]:
        """Of each commit being the culprit, and last of none being it."""
        tested = [(self.commits.holds[sha], results) for sha, results in self.results.items() if results]

        @cache
        def fit(bad: tuple[int, ...]) -> float:
            sides: tuple[list[float], list[float]] = [], []
            for side, (_, results) in zip(bad, tested, strict=True):
                sides[side].extend(results)
            return (likelihood.of_values if self.difference.kpi else likelihood.of_failures)(*sides)

        count = len(self.commits.commits)
        prior = math.log((1 - _NOT_IN_CODE) / count)
        logs = [prior + fit(tuple(held >> number & 1 for held, _ in tested)) for number in range(count)]
        total = likelihood.log_sum([*logs, math.log(_NOT_IN_CODE)])
        return [math.exp(log - total) for log in (*logs, math.log(_NOT_IN_CODE))]

    def _halving(self, chances: Sequence[float], not_in_code: float) -> str:
        """The commit that is most nearly as likely to be bad as good."""
        bad = self.commits.chances_of_bad(chances)
        broken = [number for number, sha in enumerate(bad) if sha in self.unusable]

        def worth(number: int, sha: str) -> float:
            # Commits that do not run come in stretches.
            gap = min((abs(number - other) for other in broken), default=math.inf)
            runs = 1.0 if self.results[sha] else 1 - 2 / (gap + 2)
            return min(bad[sha] + not_in_code, 1 - bad[sha] - not_in_code) * runs

        worths = {sha: worth(number, sha) for number, sha in enumerate(bad) if sha not in self.unusable}
        return max(worths, key=worths.__getitem__)

    def _conclude(self, suspects: list[str], spent: bool) -> Next | Answer:
        """The chances rest on a model. A culprit must also show the difference again, and its parents not."""
        culprit, parents = suspects[0], self.commits.parents[suspects[0]]
        if len(suspects) > 1:
            needed = [sha for sha in suspects if sha in self.unusable]
        else:
            needed = [sha for sha in parents if len(self.results[sha]) < TRIES]
            needed += [culprit] * (self._showed(culprit) < 2)
            fewest = min([culprit, *parents], key=lambda sha: len(self.results[sha]))
            if not needed and self.difference.kpi and len(self.results[fewest]) < MAX_ROUNDS:
                needed = [fewest for parent in parents if not self._is_clear(parent, culprit)]
        worth_a_run = [sha for sha in needed if sha not in self.unusable or self.skips[sha] < TRIES]
        if worth_a_run and not spent:
            return self._run(worth_a_run[0])
        if len(suspects) > 1:
            return self._answer("ambiguous", suspects)
        confirmed = not needed and all(self._is_clear(parent, culprit) for parent in parents)
        return self._answer("confirmed" if confirmed else "unconfirmed", suspects)

    def _is_clear(self, parent: str, culprit: str) -> bool:
        if not self.difference.kpi:
            return not self._showed(parent)
        # Where a KPI crept, some commit crosses the middle without being the cause.
        return self._share(median(self.results[culprit])) - self._share(median(self.results[parent])) > 0.5

    def _showed(self, sha: str) -> int:
        results = self.results[sha]
        return (
            sum(self._share(result) > 0.5 for result in results) if self.difference.kpi else int(sum(results))
        )

    def _share(self, value: float) -> float:
        """How far a KPI has gone from the good end's value to the bad end's."""
        good, bad = (median(self.results[end]) for end in (self.commits.good, self.commits.bad))
        return (value - good) / (bad - good) if bad != good else 0.0

    def _run(self, sha: str) -> Next:
        return Next(sha, self.difference.drift.place if self.difference.drift else None)

    def _answer(self, ending: Ending, suspects: Sequence[str] = ()) -> Answer:
        evidence = (
            Tested(
                sha=sha,
                runs=len(self.results[sha]),
                showed=self._showed(sha),
                skipped=self.skips[sha],
                value=median(self.results[sha]) if self.difference.kpi and self.results[sha] else None,
                url=self.urls[sha],
            )
            for sha in self.commits.holds
            if sha in self.urls
        )
        return Answer(
            ending=ending, difference=self.difference, suspects=tuple(suspects), evidence=tuple(evidence)
        )
