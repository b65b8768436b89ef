"""The types of parameters that several routes take. An error says that a value "must be" its description."""

from datetime import date
from typing import Annotated

from litestar.di import NamedDependency
from litestar.params import QueryParameter

from firstfault.core.identity import Repo
from firstfault.server.api.event_checks import MAX_NAME


def text(name: str | None = None) -> QueryParameter:
    return QueryParameter(name=name, max_length=MAX_NAME, description=f"at most {MAX_NAME} characters")


def number(name: str | None = None) -> QueryParameter:
    return QueryParameter(name=name, ge=1, lt=10**9, description="a whole number from 1")


Text = Annotated[str, text()]
Number = Annotated[int, number()]
OptionalNumber = Annotated[int | None, number()]
Day = Annotated[date | None, QueryParameter(description="a day like 2026-09-01")]
Milliseconds = Annotated[int | None, QueryParameter(ge=0, lt=10**14, description="milliseconds since 1970")]

RepoName = Annotated[str, text("repo")]
RepoHost = Annotated[str, text("host")]
PermittedRepo = NamedDependency[Repo]  # what those two name, once the caller's permission has been checked
