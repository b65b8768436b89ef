"""The repository, and the checkout in which commits are run."""

import shutil
import subprocess
import sys
from pathlib import Path

from firstfault.core.bisection import Commit
from firstfault.core.errors import InputError

MAX_COMMITS = 20_000


def git(folder: Path, *arguments: str) -> str:
    # Hooks are for people's checkouts. In a session of its own, git is not cut short by Ctrl-C.
    command = ["git", "-c", "core.hooksPath=/dev/null", "-C", str(folder), *arguments]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            output, problem = (text.decode(errors="surrogateescape") for text in process.communicate())
        except KeyboardInterrupt:
            process.communicate()
            raise
    if process.returncode:
        raise InputError(f"git: {' '.join(problem.split()).removeprefix('fatal: ')}")
    return output.rstrip("\n")


def resolve(top: Path, revision: str) -> str:
    try:
        return git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except InputError as error:
        raise InputError(
            f"{revision!r} is no commit here; a shallow clone needs `git fetch --unshallow`"
        ) from error


def commits_between(top: Path, good: str, bad: str) -> list[Commit]:
    listed = git(top, "rev-list", "--topo-order", "--reverse", "--parents", bad, f"^{good}", "--")
    commits = [Commit(sha, tuple(parents)) for sha, *parents in map(str.split, listed.splitlines())]
    if not commits:
        raise InputError("--bad has no commit that --good lacks; are they the wrong way round?")
    if len(commits) > MAX_COMMITS:
        raise InputError(f"there are {len(commits):,} commits between them, and {MAX_COMMITS:,} is the most")
    if (
        not all(commit.parents for commit in commits)
        and git(top, "rev-parse", "--is-shallow-repository") == "true"
    ):
        raise InputError("this shallow clone lacks commits between them; run `git fetch --unshallow`")
    return commits


def has_changes(top: Path) -> bool:
    return bool(git(top, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked"))


def head_of(top: Path) -> str:
    """The branch, or else the commit."""
    return git(top, "branch", "--show-current") or resolve(top, "HEAD")


def remove_worktree(top: Path, folder: Path) -> None:
    if f"worktree {folder}" in git(top, "worktree", "list", "--porcelain").splitlines():
        git(top, "worktree", "remove", "--force", str(folder))
    shutil.rmtree(folder.parent, ignore_errors=True)


def check_out_clean(folder: Path, sha: str) -> None:
    """Nothing that an earlier run built or cached is left, since it could carry its result over."""
    git(folder, "checkout", "--quiet", "--force", "--detach", sha)
    git(folder, "clean", "-ffdxq")
    _update_submodules(folder, "--force")
    if (folder / ".gitmodules").exists():
        git(folder, "submodule", "foreach", "--recursive", "git clean -ffdxq")


def check_out_in_place(top: Path, revision: str) -> None:
    """Untracked files stay, and git refuses to overwrite them."""
    if has_changes(top) and (saved := git(top, "stash", "create")):
        print(
            f"firstfault: undid changes to tracked files; `git stash apply {saved}` redoes them",
            file=sys.stderr,
        )
        git(top, "reset", "--quiet", "--hard")
    git(top, "checkout", "--quiet", "--no-overwrite-ignore", revision, "--")
    _update_submodules(top)


def _update_submodules(folder: Path, *flags: str) -> None:
    """Only those that the user has set up, from the addresses in their own settings, which may be folders."""
    if (folder / ".gitmodules").exists():
        git(folder, "-c", "protocol.file.allow=always", "submodule", "update", "--checkout", *flags)
        git(folder, "submodule", "foreach", "git submodule update --init --recursive")
