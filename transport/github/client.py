"""Calls to GitHub's REST API. Each raises `Unavailable` or `Refused`, and is safe in any thread.

Paths without a leading slash are relative to a repository. Answers are decoded into the caller's own types.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar
from urllib.parse import urlencode

import httpx
import msgspec

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.events.effects import MARKER
from firstfault.core.identity import Repo
from firstfault.core.settings.github import REPO_NAME, GitHubSettings
from firstfault.transport.github.auth import Credentials
from firstfault.transport.github.etag_cache import CachedResponse, ETagCache
from firstfault.transport.github.limits import Limits
from firstfault.transport.http import HttpClient, failure

T = TypeVar("T")

PAGE_SIZE = 100
GONE = (404, 410)
WORKFLOW_LOGIN = "github-actions[bot]"  # only the repository's own workflows can write as this
_MAX_PAGES = 100
_MAX_REDIRECTS = 3
_BLOCK_BYTES = 448 * 1024
# The older version, since GitHub Enterprise Server may not know the newer.
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


class User(msgspec.Struct):
    login: str
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class IssueComment(msgspec.Struct):
    id: int
    body: str | None = None
    user: User | None = None

    def is_by(self, login: str) -> bool:
        return self.user is not None and self.user.login.lower() == login.lower()

    def is_ours(self, login: str) -> bool:
        """The Action's counts too, so that a server takes it over."""
        return (self.is_by(login) or self.is_by(WORKFLOW_LOGIN)) and (self.body or "").startswith(MARKER)


class _Viewer(msgspec.Struct):
    viewer: User | None = None


class _Answer(msgspec.Struct, Generic[T]):
    data: T | None = None


class _Problem(msgspec.Struct):
    message: str = ""
    errors: object = None


class GitHubClient:
    def __init__(
        self,
        settings: GitHubSettings,
        credentials: Credentials,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._api = settings.api_url.rstrip("/")
        self._host = settings.repository_host
        self._credentials = credentials
        self._clock = clock
        self._http = HttpClient("GitHub", settings.timeout, sleep)
        self._limits = Limits(settings.write_interval, clock, sleep)
        self._cache = ETagCache()
        self._login: str | None = None

    def get(self, repo: Repo, path: str, kind: type[T]) -> T:
        return self._read(repo, self._url(repo, path), kind)[0]

    def items(
        self,
        repo: Repo,
        path: str,
        kind: type[T],
        query: Mapping[str, str] | None = None,
        inside: str = "",
        max_pages: int = _MAX_PAGES,
    ) -> Iterator[T]:
        """Yield a listing's items, fetching pages on demand. Some listings are `inside` a field."""
        url = f"{self._url(repo, path)}?{urlencode({'per_page': PAGE_SIZE, **(query or {})})}"
        for _ in range(max_pages):
            items, next_url = self._read(repo, url, list[kind], inside)  # type: ignore[valid-type]
            yield from items
            if not next_url:
                return
            url = next_url
        raise Refused(f"GitHub lists more than {max_pages} pages of {path}")

    @contextmanager
    def download(self, repo: Repo, path: str) -> Iterator[Iterator[bytes]]:
        """Yield the blocks of a file. GitHub keeps it on another host, which must not see the token."""
        answer = self._call("GET", repo, self._url(repo, path), expect_file=True)
        if not answer.has_redirect_location:
            yield iter([answer.content])
            return
        location = answer.url.join(answer.headers["location"])
        if location.scheme not in ("https", answer.url.scheme):
            raise Refused(f"GitHub offered {path} without encryption")
        with self._http.stream(location) as file:
            if not file.is_success:
                message = f"GitHub's storage answered {file.status_code} for {path}"
                # Anything else, such as a link that has run out, may go better with a new link.
                raise Refused(message, file.status_code) if file.status_code in GONE else Unavailable(message)
            yield file.iter_bytes(_BLOCK_BYTES)

    def graphql(self, repo: Repo, query: str, variables: Mapping[str, str], kind: type[T]) -> T | None:
        url = self._api.removesuffix("/v3") + "/graphql"
        content = self._call("POST", repo, url, {"query": query, "variables": variables}).content
        answer: _Answer[T] = decode(content, _Answer[kind])  # type: ignore[valid-type]
        return answer.data

    def post_at_root(self, repo: Repo, path: str, kind: type[T]) -> T:
        """For a call that is outside the repository's paths and creates no content."""
        return decode(self._call("POST", repo, f"{self._api}/{path}").content, kind)

    def write(
        self,
        method: str,
        repo: Repo,
        path: str,
        body: object = None,
        needed: Callable[[], bool] | None = None,
    ) -> bytes | None:
        """Wait for a turn, and send once. After `Unavailable` the write may or may not have happened.

        If there was a wait, `needed` is asked first; when it says no, the result is None.
        """
        url = self._url(repo, path)
        if self._limits.wait_to_write() and needed and not needed():
            return None
        return self._call(method, repo, url, body).content

    def login(self, repo: Repo) -> str:
        """Return the name that our comments appear under."""
        self._check(repo)
        if self._login is None:
            try:
                self._login = decode(self._call("GET", repo, f"{self._api}/user").content, User).login
            except Refused as error:
                if error.status not in (403, 404):
                    raise
                self._login = self._app_login(repo)
        return self._login

    def close(self) -> None:
        self._http.close()

    def _app_login(self, repo: Repo) -> str:
        """An App's token, such as a workflow's GITHUB_TOKEN, may not read /user. GraphQL answers it."""
        try:
            answer = self.graphql(repo, "{viewer{login}}", {}, _Viewer)
        except Refused as error:
            if error.status != 404:
                raise
            return WORKFLOW_LOGIN  # a host that serves only what workflows need
        if not answer or not answer.viewer:
            raise Unavailable("GitHub did not say whose token this is")
        return answer.viewer.login.removesuffix("[bot]") + "[bot]"

    def _check(self, repo: Repo) -> None:
        if repo.host.lower().partition(":")[0] != self._host:
            raise Refused(f"the repository is on {repo.host!r}, but github.api_url serves {self._host}")
        if not REPO_NAME.fullmatch(repo.name):
            raise Refused(f"{repo.name!r} is not the name of a GitHub repository")

    def _url(self, repo: Repo, path: str) -> str:
        self._check(repo)
        below = path if path.startswith("/") else f"/repos/{repo.name}/{path}"
        return self._api + below.removesuffix("/")

    def _read(self, repo: Repo, url: str, kind: type[T], inside: str = "") -> tuple[T, str | None]:
        """Return a page and the address of the next. Only the fields that `kind` has are cached."""
        key = f"{url} {kind}"
        page = self._cache.take(key)
        response = self._call("GET", repo, url, etag=page.etag if page else None)
        if page and response.status_code == 304:
            value = decode(page.content, kind)
        else:
            content = response.content
            if inside:
                content = bytes(decode(content, dict[str, msgspec.Raw]).get(inside, b""))
            value, next_url = decode(content, kind), response.links.get("next", {}).get("url")
            page = CachedResponse(msgspec.json.encode(value), response.headers.get("etag"), next_url)
        # A full last page keeps its ETag when another page appears after it.
        may_grow = isinstance(value, list) and len(value) >= PAGE_SIZE and not page.next_url
        if page.etag and not may_grow:
            self._cache.put(key, page)
        return value, page.next_url

    def _call(
        self,
        method: str,
        repo: Repo,
        url: str,
        body: object = None,
        etag: str | None = None,
        expect_file: bool = False,
    ) -> httpx.Response:
        token = self._credentials.token(repo)
        headers = {**_HEADERS, "Authorization": f"Bearer {token}"} | ({"If-None-Match": etag} if etag else {})
        for _ in range(_MAX_REDIRECTS + 1):
            self._limits.check()
            response = self._http.request(method, self._own(url), headers=headers, json=body)
            if expect_file and response.status_code == 302:
                return response
            if response.status_code == 401:
                self._credentials.forget(repo)
            if not response.has_redirect_location:
                return self._accept(response, token)
            url = response.headers["location"]  # a renamed repository
        raise Refused("GitHub redirected too many times")

    def _own(self, url: str) -> httpx.URL:
        """Links and redirects come from the server. The token goes to the configured address only."""
        api = httpx.URL(self._api)
        target = api.join(url)
        if (target.scheme, target.host, target.port) != (api.scheme, api.host, api.port):
            raise Refused(f"GitHub pointed to {target.scheme}://{target.netloc.decode()}, not github.api_url")
        return target

    def _accept(self, response: httpx.Response, token: str) -> httpx.Response:
        status, request = response.status_code, response.request
        if response.is_success or status == 304:
            self._limits.observe(response, "")
            return response
        reason = _reason(response).replace(token, "***")[:300]
        message = f"GitHub answered {status} to {request.method} {request.url.path}: {reason}"
        self._limits.observe(response, message)
        if status == 401:
            # What waits is still wanted once somebody has replaced the token.
            raise Unavailable(f"{message}. Check the token", 60.0)
        raise failure(response, message, self._clock())


def decode(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unavailable(f"the answer from github.api_url is not GitHub's: {error}") from error


def _reason(response: httpx.Response) -> str:
    try:
        problem = decode(response.content, _Problem)
    except Unavailable:
        return response.reason_phrase
    return f"{problem.message} {problem.errors}" if problem.errors else problem.message
