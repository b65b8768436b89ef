"""Which file of the repository a path in a log stands for."""

import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from firstfault.streams.diagnose.findings.places import in_checkout
from firstfault.streams.report.blame.paths import INSTALLED

_ABSOLUTE = re.compile(r"(?:[A-Za-z]:)?/")


class RepositoryFile(NamedTuple):
    path: str
    certain: bool  # otherwise it may be a namesake in another folder, or another version's installed copy


def repository_file(logged: str, paths: Iterable[str]) -> RepositoryFile | None:
    """Return the one of `paths` that ends most like `logged`, unless two do equally."""
    logged = posixpath.normpath(in_checkout(logged))
    is_installed, is_absolute = bool(INSTALLED.match(logged)), bool(_ABSOLUTE.match(logged))
    parts = [part for part in INSTALLED.sub("", logged).split("/") if part != ".."] or [logged]
    fits: dict[str, tuple[int, bool]] = {}
    for path in paths:
        own = path.split("/")
        # The log shows more folders above a checkout, and fewer from within a folder or a package.
        is_possible = len(own) >= len(parts) if is_installed else len(own) <= len(parts) or not is_absolute
        shared = min(len(own), len(parts))
        if is_possible and own[-shared:] == parts[-shared:]:
            fits[path] = shared, own == parts
    best = max(fits.values(), default=(0, False))
    found = [path for path, fit in fits.items() if fit == best]
    if len(found) != 1:
        return None
    shared, is_equal = best
    # Folders before a relative path's match are more likely the repository's own than a checkout's.
    is_explained = shared > 1 and (is_absolute or shared == len(parts))
    return RepositoryFile(found[0], not is_installed and (is_equal or is_explained))
