"""Makes a command that was written for the user's checkout run the worktree's code."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from firstfault.producers.bisect.git import git


def relocated_command(command: Sequence[str], here: Path, top: Path, worktree: Path) -> list[str]:
    """Paths into the checkout lead into the worktree, which gets a copy of each untracked file named."""
    words = []
    for number, word in enumerate(command):
        path = Path(os.path.normpath(here / word))
        is_path = number > 0 or "/" in word
        if not (is_path and word and os.path.exists(path)):  # noqa: PTH110 (a long word is no error to it)
            words.append(word)
            continue
        path = (
            path.resolve()
            if path.is_dir() and Path(word).is_absolute()
            else path.parent.resolve() / path.name
        )
        if not path.is_relative_to(top):
            words.append(str(path) if word.startswith("..") else word)
        elif (moved := worktree / path.relative_to(top)).exists() or _is_tracked(top, path):
            words.append(str(moved) if Path(word).is_absolute() else word)
        elif number == 0:
            words.append(str(path))  # such as a virtual environment's Python, which must stay where it is
        elif path.is_file():
            moved.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, moved)
            words.append(str(moved) if Path(word).is_absolute() else word)
        else:
            words.append(word)
    return words


def relocated_paths(environ: Mapping[str, str], top: Path, worktree: Path) -> dict[str, str]:
    """Python finds the worktree's packages before an installed copy, which no commit would change."""

    def moved(entry: str) -> str:
        path = Path(entry)
        there = worktree / path.relative_to(top) if path.is_relative_to(top) else path
        return str(there) if there != path and there.exists() else entry

    paths = {
        name: [moved(entry) for entry in environ[name].split(os.pathsep)]
        for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
        if environ.get(name)
    }
    roots = (worktree, worktree / "src", worktree / "python")
    paths.setdefault("PYTHONPATH", []).extend(str(root) for root in roots if root.is_dir())
    return {name: os.pathsep.join(entries) for name, entries in paths.items()}


def _is_tracked(top: Path, path: Path) -> bool:
    return bool(git(top, "--literal-pathspecs", "ls-files", "--", str(path)))
