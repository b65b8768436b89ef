"""Who we are to GitHub."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from firstfault.core.errors import InputError
from firstfault.core.identity import Repo
from firstfault.core.settings.section import secret


class Credentials(Protocol):
    def token(self, repo: Repo) -> str:
        """Asked before every request, since an App's tokens expire and differ between repositories."""
        ...

    def forget(self, repo: Repo) -> None:
        """GitHub did not accept the last token."""
        return


@dataclass(frozen=True)
class FixedToken(Credentials):
    value: str = field(repr=False)

    def token(self, repo: Repo) -> str:
        return self.value


def token_from(environ: Mapping[str, str], variable: str) -> FixedToken:
    token = secret(environ, variable, "github.token_env")
    if not all("!" <= character <= "~" for character in token):
        raise InputError(f"{variable} is not a token: it has a space, a line break or non-ASCII text")
    return FixedToken(token)
