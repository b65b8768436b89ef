"""Reads a repository's quarantine: the stored entries and those of the settings, with what each covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo, join_key
from firstfault.core.quarantine import ENTRIES, KNOWN_ERRORS, Entry, KnownError
from firstfault.core.settings.blame import KnownFlake
from firstfault.streams.diagnose.failures.values import is_like
from firstfault.streams.history.failures import key_of_test


def key_of_entry(entry: Entry) -> str:
    """That of the failure in blame's history."""
    return entry.signature or key_of_test(entry.test)


def row_key(repo: Repo, key: str) -> str:
    return f"{repo.key}/{join_key(key)}"


def declared_entries(flakes: Sequence[KnownFlake], repo: Repo) -> dict[str, Entry]:
    entries = (
        Entry(
            test=flake.test,
            signature=flake.signature,
            source="settings",
            owner=flake.owner,
            expires_at=flake.expires_at,
            url=flake.url,
        )
        for flake in sorted(flakes, key=lambda flake: flake.expires)
        if flake.repo.lower() in ("", repo.name.lower())
    )
    return {key_of_entry(entry): entry for entry in entries}


def covers_error(entry: Entry, error: str, values: Sequence[float]) -> bool:
    return is_like(values, [known.values for known in entry.errors if known.error == error])


@dataclass(frozen=True)
class Quarantine:
    repo: Repo
    flakes: Sequence[KnownFlake]
    tables: GlobalTables

    def entries(self, at: float) -> list[Entry]:
        """Those that have ended lately are among them."""
        stored = (key_of_entry(entry) for _, entry in ENTRIES.scan(self.tables, f"{self.repo.key}/"))
        keys = {*stored, *declared_entries(self.flakes, self.repo)}
        return sorted(filter(None, (self.entry(key, at) for key in keys)), key=lambda entry: entry.name)

    def entry(self, key: str, at: float) -> Entry | None:
        """The entry as it stands at that time. Its errors include those proven since it was made."""
        entry = ENTRIES.get(self.tables, row_key(self.repo, key))
        # The settings hold from the server's start. The stored entry follows them only at the next run.
        declared = declared_entries(self.flakes, self.repo).get(key)
        is_own = entry and entry.source != "settings" and entry.holds(at)
        if declared and not is_own:
            entry = replace(declared, history=entry.history if entry else ())
        elif entry is None:
            return None
        elif entry.source == "settings" and entry.holds(at):
            entry = replace(entry, status="removed")
        if entry.status == "active" and not entry.holds(at):
            entry = replace(entry, status="expired")
        proven = (error for error in self.known_errors(key) if error.proven and entry.holds(at))
        return replace(entry, errors=tuple(dict.fromkeys([*entry.errors, *proven])))

    def active(self, key: str, at: float) -> Entry | None:
        entry = self.entry(key, at)
        return entry if entry and entry.holds(at) else None

    def known_errors(self, key: str) -> tuple[KnownError, ...]:
        row = KNOWN_ERRORS.get(self.tables, row_key(self.repo, key))
        return row.errors if row else ()

    def known_tests(self) -> list[str]:
        return [row.test for _, row in KNOWN_ERRORS.scan(self.tables, f"{self.repo.key}/")]
