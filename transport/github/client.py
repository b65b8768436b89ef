"""Calls to GitHub's REST API. Each raises `Unavailable` or `Refused`, and is safe in any thread.

Paths are relative to a repository, and answers are decoded into the caller's own small types.
"""

import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx
import msgspec

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.settings.github import GitHubSettings
from firstfault.transport.github.auth import Credentials
from firstfault.transport.github.limits import Limits
from firstfault.transport.github.pages import Page, PageCache
from firstfault.transport.http import HttpClient, failure

T = TypeVar("T")

PAGE_SIZE = 100
_MAX_PAGES = 100
_MAX_REDIRECTS = 3
_REPO_NAME = re.compile(r"(?!\.+/)[\w.-]+/(?!\.\.?$)[\w.-]+", re.ASCII)
# The older version, since GitHub Enterprise Server may not know the newer.
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


class User(msgspec.Struct):
    login: str


class _Viewer(msgspec.Struct):
    viewer: User | None = None


class _ViewerAnswer(msgspec.Struct):
    data: _Viewer | None = None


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
        self._cache = PageCache()
        self._login: str | None = None

    def get(self, repo: Repo, path: str, kind: type[T]) -> T:
        url = self._url(repo, path)
        page = self._page(repo, url)
        if page.etag:
            self._cache.put(url, page)
        return decode(page.content, kind)

    def items(self, repo: Repo, path: str, kind: type[T]) -> Iterator[T]:
        """Yield every item of a listing, page by page."""
        url = f"{self._url(repo, path)}?per_page={PAGE_SIZE}"
        for _ in range(_MAX_PAGES):
            page = self._page(repo, url)
            items = decode(page.content, list[kind])  # type: ignore[valid-type]
            # A full last page keeps its ETag when another page appears after it.
            if page.etag and (page.next_url or len(items) < PAGE_SIZE):
                self._cache.put(url, page)
            yield from items
            if not page.next_url:
                return
            url = page.next_url
        raise Refused(f"GitHub lists more than {_MAX_PAGES} pages of {path}")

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
                if error.status != 403:
                    raise
                self._login = self._app_login(repo)
        return self._login

    def close(self) -> None:
        self._http.close()

    def _app_login(self, repo: Repo) -> str:
        """An App's token, such as a workflow's GITHUB_TOKEN, may not read /user. GraphQL answers it."""
        url = self._api.removesuffix("/v3") + "/graphql"
        answer = decode(self._call("POST", repo, url, {"query": "{viewer{login}}"}).content, _ViewerAnswer)
        if not answer.data or not answer.data.viewer:
            raise Unavailable("GitHub did not say whose token this is")
        return answer.data.viewer.login.removesuffix("[bot]") + "[bot]"

    def _check(self, repo: Repo) -> None:
        if repo.host.lower().partition(":")[0] != self._host:
            raise Refused(f"the repository is on {repo.host!r}, but github.api_url serves {self._host}")
        if not _REPO_NAME.fullmatch(repo.name):
            raise Refused(f"{repo.name!r} is not the name of a GitHub repository")

    def _url(self, repo: Repo, path: str) -> str:
        self._check(repo)
        return f"{self._api}/repos/{repo.name}/{path}"

    def _page(self, repo: Repo, url: str) -> Page:
        known = self._cache.take(url)
        response = self._call("GET", repo, url, etag=known.etag if known else None)
        if known and response.status_code == 304:
            return known
        return Page(response.content, response.headers.get("etag"), response.links.get("next", {}).get("url"))

    def _call(
        self, method: str, repo: Repo, url: str, body: object = None, etag: str | None = None
    ) -> httpx.Response:
        token = self._credentials.token(repo)
        headers = {**_HEADERS, "Authorization": f"Bearer {token}"} | ({"If-None-Match": etag} if etag else {})
        for _ in range(_MAX_REDIRECTS + 1):
            self._limits.check()
            response = self._http.request(method, self._own(url), headers=headers, json=body)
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
