"""[blame]: the flakes that a team has declared, and automatic reruns."""

from datetime import UTC, date, datetime, time
from typing import Annotated

from msgspec import Meta

from firstfault.core.settings.section import SettingsTable


class KnownFlake(SettingsTable, frozen=True, kw_only=True):
    signature: str = ""
    test: str = ""
    owner: str
    expires: date  # its last day, in UTC
    repo: str = ""  # owner/name; empty for all
    url: str = ""  # where the fix is tracked

    def __post_init__(self) -> None:
        if bool(self.signature) == bool(self.test):
            raise ValueError("a known flake needs either a signature or a test, and not both")
        if not self.owner.strip():
            raise ValueError("a known flake needs an owner")

    @property
    def expires_at(self) -> float:
        return datetime.combine(self.expires, time.max, UTC).timestamp()


class RerunSettings(SettingsTable, frozen=True, kw_only=True):
    enabled: bool = False
    per_run: Annotated[int, Meta(ge=1, le=10)] = 1
    per_day: Annotated[int, Meta(ge=1, le=2_000)] = 20  # for each repository, in any 24 hours


class BlameSettings(SettingsTable, frozen=True, kw_only=True):
    known_flakes: tuple[KnownFlake, ...] = ()
    rerun: RerunSettings = RerunSettings()
