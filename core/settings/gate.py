"""[[gates]] and [baselines]: who approves changed losses, and who may fetch baselines."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.settings.names import check_unique, named_repo
from firstfault.core.settings.precision import CaseSettings, PrecisionSettings
from firstfault.core.settings.section import SettingsTable
from firstfault.core.text.regexes import lazy_regex

Name = Annotated[str, Meta(min_length=1)]

_TEAM = lazy_regex(r"@[\w-]+/[\w-][\w.-]*", re.ASCII)


class ReviewerGroup(SettingsTable, frozen=True, kw_only=True):
    """Reviewers, of whom one must approve."""

    name: Name
    members: Annotated[tuple[str, ...], Meta(min_length=1)]  # logins, and teams as @org/team
    losses: bool = True  # it is needed when losses change
    paths: tuple[Name, ...] = ()  # it is needed when one of these changes

    def __post_init__(self) -> None:
        _check_logins(member for member in self.members if not _TEAM.fullmatch(member))
        if not self.losses and not self.paths:
            raise ValueError(f"the group {self.name!r} is never needed; give it paths, or set losses = true")


class ExpectedCases(SettingsTable, frozen=True, kw_only=True):
    cases: Annotated[tuple[Name, ...], Meta(min_length=1)]
    hardware: Name
    skip_unless_changed: tuple[Name, ...] = ()
    skip_if_only_changed: tuple[Name, ...] = ()


class GateSettings(SettingsTable, frozen=True, kw_only=True):
    repo: str
    groups: tuple[ReviewerGroup, ...]
    expect: Annotated[tuple[ExpectedCases, ...], Meta(min_length=1)]
    admins: tuple[str, ...] = ()
    trust_runners: bool = False  # open on what runners stream, without waiting for the CI's own log

    def __post_init__(self) -> None:
        owner = named_repo(self.repo).name.partition("/")[0].lower()
        if foreign := [team for team in self.teams if not team.startswith(f"@{owner}/")]:
            raise ValueError(f"GitHub lets only teams of {owner} review {self.repo}, and not {foreign[0]}")
        _check_logins(self.admins)
        check_unique((group.name for group in self.groups), "groups are named")
        if not any(group.losses for group in self.groups):
            raise ValueError(f"the gate of {self.repo} needs a group that approves losses")

    @property
    def teams(self) -> list[str]:
        """In lower case."""
        return sorted({name.lower() for group in self.groups for name in group.members if name[0] == "@"})


class BaselineSettings(SettingsTable, frozen=True, kw_only=True):
    public: tuple[str, ...] = ()  # repositories whose files are served without a token

    def __post_init__(self) -> None:
        for name in self.public:
            named_repo(name)

    def is_public(self, repo: Repo) -> bool:
        return any(named_repo(name).key == repo.key for name in self.public)


def gates_by_repo(gates: Sequence[GateSettings]) -> dict[str, GateSettings]:
    """By `Repo.key`. Raise ValueError if a repository has two."""
    check_unique((gate.repo.lower().removeprefix(f"{DEFAULT_HOST}:") for gate in gates), "gates are for")
    return {named_repo(gate.repo).key: gate for gate in gates}


def with_expected_cases(precision: PrecisionSettings, gates: Sequence[GateSettings]) -> PrecisionSettings:
    """Declare what the gates expect, so that a new case is checked before it has a baseline."""
    expected = (entry for gate in gates for entry in gate.expect)
    declared = (CaseSettings(case=case, hardware=e.hardware) for e in expected for case in e.cases)
    return replace(precision, cases=(*declared, *precision.cases))


def _check_logins(logins: Iterable[str]) -> None:
    for login in logins:
        if not re.fullmatch(r"[^\s@/,]+", login):
            hint = "leave out the @. Only a group's members can be teams, written as @org/team"
            raise ValueError(f"{login!r} is not one person's login; {hint}")
