"""Who we are to GitHub."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from firstfault.core.errors import InputError
from firstfault.core.identity import Repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.section import secret


class Credentials(Protocol):
    def token(self, repo: Repo) -> str:
        """Asked before every request, since an App's tokens expire and differ between repositories."""
        ...


@dataclass(frozen=True)
class FixedToken:
    value: str = field(repr=False)

    def token(self, repo: Repo) -> str:
        return self.value


def credentials(settings: GitHubSettings, environ: Mapping[str, str]) -> Credentials:
    token = secret(environ, settings.token_env, "github.token_env")
    if not all("!" <= character <= "~" for character in token):
        raise InputError(
            f"{settings.token_env} is not a token: it has a space, a line break or non-ASCII text"
        )
    return FixedToken(token)
