"""The failures that one section has shown, kept within their room."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.failures import Failure, pack, unpack

MAX_LISTED = 12_000
_BATCH = 50


class Collection(Struct, omit_defaults=True):
    batches: list[bytes] = []
    recent: dict[str, Failure] = {}  # by what makes one a repeat of another
    count: int = 0
    digest: int = 0  # of those left out; a sum, so that order does not matter
    first: Failure | None = None  # set once the others have been left out

    @property
    def size(self) -> int:
        return sum(map(len, self.batches))

    def add(self, failure: Failure) -> None:
        key = repeat_key(failure)
        if key in self.recent:
            return
        if len(self.recent) >= _BATCH:
            self.compress()
        self.recent[key] = failure

    def compress(self) -> None:
        self.count += len(self.recent)
        if self.first:
            self.digest = self._digest(self.recent.values())
        elif self.recent:
            self.batches.append(pack(self.recent.values()))
        self.recent = {}
        if self.count > MAX_LISTED:
            self.leave_out()

    def leave_out(self) -> None:
        listed = [failure for batch in self.batches for failure in unpack(batch)]
        self.first, self.digest, self.batches = self.first or listed[0], self._digest(listed), []

    def failures(self) -> list[Failure]:
        if self.first:
            count, digest = self.count + len(self.recent), self._digest(self.recent.values())
            return [replace(self.first, kind="diagnostic", subject="", error=f"{digest:x}", count=count)]
        return [failure for batch in self.batches for failure in unpack(batch)] + list(self.recent.values())

    def _digest(self, more: Iterable[Failure]) -> int:
        return (self.digest + sum(int.from_bytes(failure.id) for failure in more)) % 2**63


def repeat_key(failure: Failure) -> str:
    """A header's error comes again for each file that includes it. On another line, it is one more error."""
    return failure.id.hex() + (failure.text if failure.kind == "diagnostic" else "")
