"""The commits between two ends. A set of them is a number with one bit for each."""

from collections.abc import Iterator, Sequence

from firstfault.core.bisection import Commit


class CommitRange:
    def __init__(self, good: str, commits: Sequence[Commit]) -> None:
        """`commits` are those that the bad end has and the good end lacks, parents before their children."""
        self.good, self.bad, self.commits = good, commits[-1].sha, commits
        self.parents = {commit.sha: commit.parents for commit in commits}
        outside = (sha for commit in commits for sha in commit.parents if sha not in self.parents)
        # For each commit that may be run, oldest first: the commits of the range whose code it has.
        self.holds = dict.fromkeys([*outside, good], 0)
        for number, commit in enumerate(commits):
            self.holds[commit.sha] = 1 << number
            for parent in commit.parents:
                self.holds[commit.sha] |= self.holds[parent]

    def chances_of_bad(self, chances: Sequence[float]) -> dict[str, float]:
        """From each commit's chance of being the culprit, its chance of having the culprit's code."""
        totals = {self.good: 0.0}
        for commit in self.commits:
            first = commit.parents[0] if commit.parents else self.good
            added = self.holds[commit.sha] & ~self.holds[first]
            totals[commit.sha] = totals.get(first, 0.0) + sum(chances[number] for number in members(added))
        return totals

    def alike(self, number: int, unusable: set[str]) -> list[int]:
        """The commits that no usable one tells from this one."""
        same = self.holds[self.bad]
        for sha, held in self.holds.items():
            if sha not in unusable:
                same &= held if held >> number & 1 else ~held
        return list(members(same))


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
