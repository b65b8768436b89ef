"""Being a GitHub App: its key signs short-lived proofs, and a proof buys an installation's token."""

import threading
import time
from collections.abc import Callable
from datetime import datetime

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Struct

from firstfault.core.errors import InputError, Refused
from firstfault.core.identity import Repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.transport.github.auth import Credentials
from firstfault.transport.github.client import GitHubClient

RENEW_EARLY = 300.0
_CLOCK_SLACK = 60
_PROOF_SECONDS = 540  # GitHub takes at most ten minutes, by its own clock


class _Installation(Struct):
    id: int


class _Grant(Struct):
    token: str
    expires_at: datetime


class _Proofs(Credentials):
    def __init__(self, settings: GitHubSettings, key: str, clock: Callable[[], float]) -> None:
        self._app_id, self._clock = settings.app_id, clock
        problem = f"{settings.app_key_env} must hold the App's private key, as the text of its .pem file"
        try:
            # Files of variables often cannot hold line breaks, and spell them out.
            loaded = load_pem_private_key(key.replace("\\n", "\n").lstrip("\ufeff").encode(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise InputError(problem) from None
        if not isinstance(loaded, RSAPrivateKey):
            raise InputError(problem)
        self._key = loaded

    def token(self, repo: Repo) -> str:
        now = int(self._clock())
        claims = {"iss": str(self._app_id), "iat": now - _CLOCK_SLACK, "exp": now + _PROOF_SECONDS}
        return jwt.encode(claims, self._key, "RS256")


class Installations(Credentials):
    def __init__(self, settings: GitHubSettings, key: str, clock: Callable[[], float] = time.time) -> None:
        self._app = GitHubClient(settings, _Proofs(settings, key, clock), clock)
        self._clock = clock
        self._grants: dict[str, _Grant] = {}
        self._locks: dict[str, threading.Lock] = {}

    def token(self, repo: Repo) -> str:
        with self._locks.setdefault(repo.key, threading.Lock()):
            grant = self._grants.get(repo.key)
            if grant is None or self._clock() >= grant.expires_at.timestamp() - RENEW_EARLY:
                grant = self._grants[repo.key] = self._ask(repo)
            return grant.token

    def forget(self, repo: Repo) -> None:
        self._grants.pop(repo.key, None)

    def _ask(self, repo: Repo) -> _Grant:
        try:
            installation = self._app.get(repo, "installation", _Installation)
        except Refused as error:
            if error.status == 404:
                # With no status, so that no caller takes it for a log or a comment that is gone.
                raise Refused(f"the App is not installed on {repo.name}") from error
            raise
        return self._app.post_at_root(repo, f"app/installations/{installation.id}/access_tokens", _Grant)
