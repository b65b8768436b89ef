"""Who may do what to which repository."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from litestar import Request
from litestar.connection import ASGIConnection

from firstfault.core.errors import InputError
from firstfault.core.identity import DEFAULT_HOST, Job, Repo
from firstfault.core.settings.names import covers
from firstfault.core.settings.section import secret
from firstfault.core.settings.server import Permission, ServerSettings
from firstfault.server.auth.guessing import refuse_guessable
from firstfault.server.auth.job_tokens import PREFIX, JobTokens
from firstfault.server.errors import HttpError
from firstfault.transport.ingest import is_loopback

# A page can send these to any address without the browser asking that server first.
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


@dataclass(frozen=True)
class Caller:
    name: str
    repos: tuple[str, ...]
    permissions: tuple[Permission, ...]
    job: Job | None = None  # set for a job's token, which is good for nothing else

    @property
    def admin(self) -> bool:
        return "admin" in self.permissions

    def has(self, permission: Permission) -> bool:
        return self.admin or permission in self.permissions

    def may(self, repo: Repo, permission: Permission) -> bool:
        return self.has(permission) and any(covers(pattern, repo) for pattern in self.repos)

    def require(self, repo: Repo, permission: Permission) -> None:
        if self.job:
            raise HttpError(403, "a job's token can only send that job's output")
        if not self.has(permission):
            raise HttpError(403, f"the token {self.name!r} lacks the permission {permission!r}")
        if not self.may(repo, permission):
            name = repo.name if repo.host == DEFAULT_HOST else f"{repo.host}:{repo.name}"
            raise HttpError(403, f"the token {self.name!r} is not for the repository {name!r}")


CallerRequest = Request[Caller, None, Any]  # once it has passed `Access.guard`
Connection = ASGIConnection[Any, Any, Any, Any]

_LOCAL = Caller("local", ("*",), ("admin",))


class Access:
    def __init__(
        self, settings: ServerSettings, environ: Mapping[str, str], job_tokens: JobTokens | None = None
    ) -> None:
        if not settings.tokens and not is_loopback(settings.host):
            raise InputError(
                f"server.host is {settings.host!r}, which other machines can reach; add [[server.tokens]]"
            )
        if not settings.tokens and is_exposed(settings):
            raise InputError(
                "server.public_url is for other machines, which must sign in; add [[server.tokens]]"
            )
        self._job_tokens = job_tokens
        self._callers: dict[bytes, Caller] = {}
        for token in settings.tokens:
            value = secret(environ, token.token_env, f"the token {token.name!r}")
            if is_exposed(settings):
                refuse_guessable(token.token_env, value)
            digest = _digest(value)
            if twin := self._callers.get(digest):
                raise InputError(f"the tokens {twin.name!r} and {token.name!r} have the same value")
            self._callers[digest] = Caller(token.name, token.repos, token.permissions)

    async def guard(self, request: Connection) -> None:
        request.scope["user"] = self.identify(request)

    def identify(self, request: Connection) -> Caller:
        scheme, _, value = request.headers.get("authorization", "").partition(" ")
        if value.strip().startswith(PREFIX):
            if job := self._job_tokens and self._job_tokens.job_of(value.strip()):
                return Caller(f"jobs of {job.run.repo.key}", (), (), job)
            raise _unauthorized("the job's token has expired, or is not this server's")
        if not self._callers:
            _refuse_strangers(request)
            return _LOCAL
        if scheme.lower() != "bearer" or not value.strip():
            raise _unauthorized("this server needs a Bearer token; set FIRSTFAULT_TOKEN")
        if caller := self.holder_of(value):
            return caller
        raise _unauthorized("this server does not know the token")

    def holder_of(self, token: str) -> Caller | None:
        offered = _digest(token.strip())
        found = [caller for digest, caller in self._callers.items() if hmac.compare_digest(digest, offered)]
        return found[0] if found else None

    def keys(self, purpose: str) -> dict[Caller, bytes]:
        """A signing key for each token. Every process derives the same, and a new token voids it."""
        return {
            caller: hmac.digest(digest, purpose.encode(), "sha256")
            for digest, caller in self._callers.items()
        }


def is_exposed(settings: ServerSettings) -> bool:
    """Say whether other machines can reach the server, directly or through a proxy."""
    hosts = (settings.host, urlsplit(settings.public_url).hostname or "localhost")
    return bool(settings.proxy) or not all(map(is_loopback, hosts))


def media_type(request: Connection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _refuse_strangers(request: Connection) -> None:
    """Loopback is open to this machine's programs, but not to web pages or to a proxy's clients."""
    headers = request.headers
    host, origin = headers.get("host", ""), headers.get("origin")
    if not is_loopback(re.sub(r":\d+$", "", host)) or any(name in headers for name in _PROXY_HEADERS):
        raise HttpError(403, "without [[server.tokens]], this server answers only directly, as localhost")
    if origin is not None and origin != f"{request.scope['scheme']}://{host}":
        raise HttpError(403, "this server does not answer other sites' pages")
    if origin is None and request.scope.get("method") != "GET" and media_type(request) in _FORM_TYPES:
        raise HttpError(415, f"this server does not take {media_type(request)}; set the Content-Type")


def _digest(token: str) -> bytes:
    """Digests are all of one length, so comparing them does not give away a token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _unauthorized(reason: str) -> HttpError:
    return HttpError(401, reason, {"WWW-Authenticate": "Bearer"})
