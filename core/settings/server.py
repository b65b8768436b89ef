"""[server]: where the HTTP API listens, and who may use it."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from firstfault.core.settings.section import Section

Permission = Literal["write", "read", "admin"]


class TokenSettings(Section, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1)]
    token_env: Annotated[str, Meta(min_length=1)]
    # "owner/name" or "host:owner/name", with * for any text. A lone * is everything on every host.
    repos: Annotated[tuple[str, ...], Meta(min_length=1)]
    permissions: Annotated[tuple[Permission, ...], Meta(min_length=1)] = ("write",)

    def __post_init__(self) -> None:
        for pattern in self.repos:
            if not re.fullmatch(r"([^\s/]+:)?(\*|[^\s/:]+(/[^\s/:]+)+)", pattern):
                raise ValueError(
                    f'write repos like "owner/name", "owner/*" or "host:owner/*", not {pattern!r}'
                )


class ServerSettings(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8470
    tokens: tuple[TokenSettings, ...] = ()
    ingest_mb_per_second: Annotated[float, Meta(gt=0, le=1e6)] = 200.0  # for each token, uncompressed

    def __post_init__(self) -> None:
        names = [token.name for token in self.tokens]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tokens are named {repeated[0]!r}")
