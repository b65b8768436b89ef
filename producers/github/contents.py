"""Reads a branch's files through the API, so that nothing has to be checked out."""

from base64 import b64decode
from collections.abc import Iterator
from urllib.parse import quote, urlencode

from msgspec import Struct

from firstfault.core.errors import InputError, Refused
from firstfault.core.identity import Repo
from firstfault.transport.github.client import GitHubClient

MAX_LISTED = 1_000  # GitHub lists no more of a folder


class ContentEntry(Struct):
    type: str
    path: str
    sha: str
    content: str = ""  # not in a folder's listing, and not of a file over 1 MB


class _Blob(Struct):
    content: str


class Contents:
    def __init__(self, client: GitHubClient, repo: Repo, branch: str) -> None:
        self._client, self._repo, self.branch = client, repo, branch

    def file(self, path: str) -> bytes | None:
        found = self._find(path)
        return self.read(found) if isinstance(found, ContentEntry) else None

    def files_in(self, folder: str, depth: int) -> Iterator[ContentEntry]:
        """Yield those down to `depth` folders below it."""
        found = self._find(folder)
        if isinstance(found, list) and len(found) >= MAX_LISTED:
            raise InputError(f"{folder} has more files than GitHub lists")
        for entry in found if isinstance(found, list) else ():
            if entry.type == "file":
                yield entry
            elif entry.type == "dir" and depth:
                yield from self.files_in(entry.path, depth - 1)

    def read(self, entry: ContentEntry) -> bytes:
        return b64decode(
            entry.content or self._client.get(self._repo, f"git/blobs/{entry.sha}", _Blob).content
        )

    def _find(self, path: str) -> ContentEntry | list[ContentEntry] | None:
        if path.startswith("/") or ".." in path.split("/"):
            raise InputError(f"{path} is not a path within the repository")
        address = f"contents/{quote(path)}?{urlencode({'ref': self.branch})}"
        try:
            return self._client.get(self._repo, address, ContentEntry | list[ContentEntry])  # type: ignore[arg-type]
        except Refused as error:
            if error.status == 404:
                return None
            raise
