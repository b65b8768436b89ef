"""One search in one checkout. It is saved after every run, so the same command resumes it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from firstfault.core.bisection import Probe, ProbeLosses
from firstfault.core.errors import InputError
from firstfault.producers.bisect import git
from firstfault.producers.bisect.process import end_processes


class Saved(Struct):
    question: str = ""  # a hash of the ends, the command and the settings
    probes: list[Probe] = []
    reference: ProbeLosses | None = None  # of the good end's first whole run
    # What a search that was killed has left to undo.
    mark: str = ""
    worktree: str = ""
    home: str = ""  # the branch or commit that --in-place started on
    visiting: str = ""


class Session:
    def __init__(self, top: Path, path: Path) -> None:
        self.top, self._path, self.saved = top, path, Saved()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self.saved = msgspec.msgpack.decode(path.read_bytes(), type=Saved)

    def save(self) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.msgpack.encode(self.saved))
        draft.replace(self._path)

    def undo_leftovers(self) -> None:
        saved = self.saved
        if saved.mark:
            end_processes(saved.mark)
        if saved.worktree:
            git.remove_worktree(self.top, Path(saved.worktree))
        if saved.home and git.head_of(self.top) == saved.visiting:
            git.check_out_in_place(self.top, saved.home)
        saved.mark = saved.worktree = saved.home = saved.visiting = ""

    @contextmanager
    def checkout(self, in_place: bool, sha: str) -> Iterator[Path]:
        """Yield the folder in which commits are run."""
        saved = self.saved
        if in_place and git.has_changes(self.top):
            raise InputError("--in-place would lose uncommitted changes; commit or stash them")
        saved.mark = os.urandom(8).hex()
        try:
            if in_place:
                saved.home = git.head_of(self.top)
            else:
                # It has the checkout's name, which some builds depend on.
                parent = Path(tempfile.mkdtemp(prefix="firstfault-bisect-")).resolve()
                saved.worktree = str(parent / (self.top.name or "checkout"))
                self.save()
                git.git(self.top, "worktree", "add", "--detach", "--no-checkout", saved.worktree, sha)
            yield Path(saved.worktree or self.top)
        finally:
            self.undo_leftovers()
            if saved.probes:
                self.save()
            else:
                self._path.unlink(missing_ok=True)

    def visit(self, sha: str) -> None:
        if self.saved.worktree:
            git.check_out_clean(Path(self.saved.worktree), sha)
            return
        try:
            git.check_out_in_place(self.top, sha)
        finally:
            self.saved.visiting = git.head_of(self.top)
            self.save()


@contextmanager
def open_session(top: Path) -> Iterator[Session]:
    folder = Path(git.git(top, "rev-parse", "--absolute-git-dir"))
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another `firstfault bisect` is running in this checkout") from None
        session = Session(top, folder / "firstfault-bisect")
        session.undo_leftovers()
        yield session
    finally:
        os.close(lock)
