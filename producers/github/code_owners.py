"""Keeps a copy of the default branch's CODEOWNERS. No pull request has a say in it."""

import logging
import zlib

from firstfault.core.code_owners import CODE_OWNERS
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Repo
from firstfault.producers.github.contents import Contents
from firstfault.producers.github.optional import optional
from firstfault.producers.github.repositories import GitHubRepository
from firstfault.transport.github.client import GitHubClient

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # the first that exists
_MAX_BYTES = 3 * 1024**2  # GitHub ignores a larger one
_MAX_ROW_BYTES = 250 * 1024

log = logging.getLogger(__name__)


def read_code_owners(client: GitHubClient, repo: Repo, now: float) -> list[TableUpdate]:
    with optional(f"the CODEOWNERS of {repo.name}, which needs Contents: read"):
        contents = Contents(client, repo, client.get(repo, "", GitHubRepository).default_branch)
        text = next((found for found in map(contents.file, _PLACES) if found is not None), b"")
        packed = zlib.compress(text) if text else None
        if packed and (len(text) > _MAX_BYTES or len(packed) > _MAX_ROW_BYTES):
            log.warning("going on without the CODEOWNERS of %s, which is too large", repo.name)
            packed = None
        return [CODE_OWNERS.update(repo.key, packed, version=int(now * 1000), at=now)]
    return []
