"""The versions that a job ran with, and how they differ from those of its last pass."""

from msgspec import Struct

# By name: a package's in lower case, or words with a space or a capital, such as `image ubuntu` and `CUDA`.
# A log may show several of one thing, as when it upgrades a package. They are in order, the latest last.
Versions = dict[str, list[str]]


class VersionChange(Struct, frozen=True, array_like=True):
    name: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.name} {self.before} → {self.after}"


class VersionChanges(Struct, frozen=True):
    """It is evidence for a person. Blame never reads it."""

    listed: tuple[VersionChange, ...]  # the largest first
    count: int
    url: str  # of the pass

    @property
    def unlisted(self) -> int:
        return self.count - len(self.listed)

    def __str__(self) -> str:
        return ", ".join(map(str, self.listed)) + (f" (+{self.unlisted})" if self.unlisted else "")
