"""[[bisect]]: the repositories whose incidents may be bisected on their own runners."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from firstfault.core.settings.names import check_unique, named_repo
from firstfault.core.settings.section import SettingsTable


class BisectSettings(SettingsTable, frozen=True, kw_only=True):
    repo: str
    workflow: str  # its file's name
    max_probes: Annotated[int, Meta(ge=6, le=100)] = 40
    automatic_per_day: Annotated[int, Meta(ge=0, le=100)] = 0  # searches that nobody has asked for

    def __post_init__(self) -> None:
        named_repo(self.repo)
        if not re.fullmatch(r"[\w.-]+\.ya?ml", self.workflow, re.ASCII):
            raise ValueError(f'write workflow like "probe.yml", with no folder, not {self.workflow!r}')


def bisect_by_repo(entries: Sequence[BisectSettings]) -> dict[str, BisectSettings]:
    check_unique((named_repo(entry.repo).key for entry in entries), "[[bisect]] entries are for")
    return {named_repo(entry.repo).key: entry for entry in entries}
