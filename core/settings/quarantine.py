"""[quarantine]: when flaky tests enter by themselves, and when they leave."""

from typing import Annotated

from msgspec import Meta

from firstfault.core.settings.section import Duration, SettingsTable


class QuarantineSettings(SettingsTable, frozen=True, kw_only=True):
    automatic: bool = False
    owner: Annotated[str, Meta(max_length=100)] = ""
    max_tests: Annotated[int, Meta(ge=1, le=100)] = 10  # for each repository
    flakes_to_enter: Annotated[int, Meta(ge=1, le=10)] = 2
    passes_to_leave: Annotated[int, Meta(ge=1, le=500)] = 50
    expires_in: Duration = Duration(30 * 86400)

    def __post_init__(self) -> None:
        if self.automatic and not self.owner.strip():
            raise ValueError("tests that enter by themselves need an owner")
        if not 0 < self.expires_in <= 366 * 86400:
            raise ValueError('expires_in must be from "1s" to "366d"')
