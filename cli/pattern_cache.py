"""Keeps compiled patterns on disk, because compiling them takes longer than reading most logs."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from firstfault.core.text.cache import use_cache

_MOST_FILES = 200
_DIGEST_BYTES = hashlib.sha256().digest_size


def install() -> None:
    """Use the user's cache folder. Where there is none to write to, patterns are compiled each time."""
    configured = Path(os.environ.get("XDG_CACHE_HOME", ""))
    with suppress(RuntimeError):  # a user without a home folder, as in many containers
        base = configured if configured.is_absolute() else Path.home() / ".cache"
        use_cache(FolderCache(base / "firstfault" / "patterns"))


class FolderCache:
    """One file per key: a digest, then the bytes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, key: str) -> bytes | None:
        try:
            with (self._folder / key).open("rb") as file:
                # Hyperscan trusts a database as it would code, so another user's is never loaded.
                if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return None
                digest, compiled = file.read(_DIGEST_BYTES), file.read()
        except OSError:
            return None
        return compiled if hashlib.sha256(compiled).digest() == digest else None

    def store(self, key: str, compiled: bytes) -> None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            oldest_first = sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime)
            for path in oldest_first[: 1 - _MOST_FILES]:
                path.unlink(missing_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(hashlib.sha256(compiled).digest() + compiled)
            Path(file.name).replace(self._folder / key)
