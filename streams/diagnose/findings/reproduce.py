"""The command that should fail in the same way on the author's machine.

Its words come from a log, so each is quoted: pasting it runs one program, and expands nothing but a `*`.
"""

import re
import shlex
from collections.abc import Sequence
from functools import lru_cache

from firstfault.core.findings import Finding, SourcePlace
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.guesses import tool_category
from firstfault.streams.diagnose.findings.places import enclosing_test

_LONGEST = 400
# These depend on the runner or on its secrets.
_NOT_LOCAL = frozenset(
    {"approval_missing", "disk_full", "gpu_fault", "merge_conflict", "network", "permission", "runner_lost"}
)
# A test's id as its runner prints it, and the command that runs it alone.
_TESTS = (
    (r"([^:]+\.py::.+)", ("pytest", "{0}")),
    (r"(\w+) \((?!__main__|unittest\.)([\w.]+?)(?:\.\1)?\)", ("python", "-m", "unittest", "{1}.{0}")),
    (r"(Test\w+)(?:/\S+)?", ("go", "test", "./...", "-run", "^{0}$")),
    (r"((?:[a-z_\d]+::)+[a-z_\d]+)", ("cargo", "test", "{0}")),
    (r"(\./spec/\S+:\d+)", ("rspec", "{0}")),
)
# What only one checker prints, and its command for a file.
_CHECKERS = (
    (r"^Would reformat: |^unformatted: ", ("ruff", "format", "--check")),
    (r"^would reformat ", ("black", "--check")),
    (r"title=ruff|\b[A-Z]+\d+ \[\*\] |^[A-Z]+\d{3,4} ", ("ruff", "check")),
    (r"\.pyi?:[\d:]+ error: .*  \[[a-z-]+\]$", ("mypy",)),
    (r"\.pyi?:[\d:]+ - error: ", ("pyright",)),
    (r"\.py:[\d:]+ [CRWEF]\d{4}: ", ("pylint",)),
    (r"Imports are incorrectly sorted", ("isort", "--check")),
    (r"should be clang-formatted", ("clang-format", "--dry-run")),
)
_HOOK = lazy_regex(r"^- hook id: ([\w.-]+)$", re.MULTILINE)
_FILE = lazy_regex(r"(?:eformat:?|ERROR:) (\S+\.py)")
# Programs that run, build or check the project's code. Nothing else is suggested for a terminal.
_RUNS_CODE = lazy_regex(
    r"python[\d.]*|torchrun|accelerate|deepspeed|mpirun|pytest|coverage|tox|nox|uv|poetry|pip3?|pre-commit"
    r"|ruff|black|flake8|mypy|pyright|pylint|make|cmake|ctest|ninja|bazel|cargo|go|npm|npx|pnpm|yarn|mvn|gradle"
    r"|sbt|dotnet|bundle|mix|(?:ba)?sh|(?:\./)?[\w/.-]+\.(?:sh|py)|\./[\w/.-]+"
)
_CHANGES_THE_WORLD = lazy_regex(r"(?i)deploy|publish|release|upload|push|delete")
_UNPRINTABLE = lazy_regex(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|\*\*\*")  # or a masked secret
_ASSIGNMENT = lazy_regex(r"[A-Za-z_]\w*=")
_PLAIN = lazy_regex(r"[\w@%+=:,./*-]+", re.ASCII)

Argv = Sequence[str]


def reproducing(finding: Finding, test: str, script: bytes) -> str:
    """Return the narrowest command that the log shows, or nothing."""
    if finding.transient or {finding.category, finding.guess} & _NOT_LOCAL:
        return ""
    step = _failed_command(script.decode(errors="ignore"), finding)
    check = _check(finding) if finding.category in ("lint", "type_check") else ()
    # The step's own call of a checker has its flags.
    words = _test_run(test, finding.own_code) or (check if check and check[0] not in step else step)
    command = " ".join(word if _PLAIN.fullmatch(word) else shlex.quote(word) for word in words)
    return "" if len(command) > _LONGEST or _UNPRINTABLE.search(command) else command


def _test_run(test: str, own_code: Sequence[SourcePlace]) -> Argv:
    if test.startswith("-"):
        return ()
    for pattern, words in _TESTS:
        if found := re.fullmatch(pattern, test):
            return [word.format(*found.groups()) for word in words]
    # A frame does not show the test's class, so it gives no id.
    if not (frame := enclosing_test(own_code)):
        return ()
    if (path := _operand(frame.file)) == ".":  # `-k` matches a file's name too
        return "pytest", "-k", f"{frame.file.rpartition('/')[2]} and {frame.function}"
    return "pytest", path, "-k", frame.function


def _check(finding: Finding) -> Argv:
    if hook := _HOOK.search("\n".join(finding.excerpt)):
        return "pre-commit", "run", "--all-files", "--", hook[1]
    named = _FILE.search(finding.text)
    file = finding.own_code[0].file if finding.own_code else named and named[1]
    tool = next((words for sign, words in _CHECKERS if re.search(sign, finding.text)), None)
    return (*tool, _operand(file)) if tool and file else ()


def _operand(file: str) -> str:
    if re.match(r"/|[A-Z]:", file):  # the runner's, which the author does not have
        return "."
    return f"./{file}" if file.startswith("-") else file


def _failed_command(script: str, finding: Finding) -> Argv:
    """Of a script's commands, take the only one that can have printed the error."""
    commands = _commands(script)
    files = {place.file.rpartition("/")[2] for place in finding.own_code}
    naming = [words for words in commands if any(word.rpartition("/")[2] in files for word in words)]
    category = finding.guess or finding.category
    fitting = [words for words in commands if tool_category(" ".join(words)) == category]
    words = next((found[0] for found in (commands, naming, fitting) if len(found) == 1), ())
    if any("$" in word or "`" in word or _CHANGES_THE_WORLD.search(word) for word in words):
        return ()
    if not _RUNS_CODE.fullmatch(_program(words)) or "-c" in words:
        return ()
    return ("env", *words) if _ASSIGNMENT.match(words[0]) else words


@lru_cache(maxsize=64)
def _commands(script: str) -> list[Argv]:
    """Split a whole script into commands, without their redirections, pipes and our own wrapper."""
    if not script.endswith("\n") or re.search(r"<<|\bcd\b", script):
        return []
    plain = re.sub(r"(?m)(?:^|\s)#.*|\d?>&\d", "", script.replace("\\\n", " "))
    lexer = shlex.shlex(plain, posix=True, punctuation_chars=";&|<>()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    skipping = False
    try:
        for word in lexer:
            if not word or word.strip(lexer.punctuation_chars):
                commands[-1] += [] if skipping else [word]
            elif not (skipping := "<" in word or ">" in word or word.strip() in ("|", "|&", "||")):
                commands.append([])
    except ValueError:  # a quote that never ends
        return []
    unwrapped = (
        words[words.index("--") + 1 :] if words[:2] == ["firstfault", "run"] and "--" in words else words
        for words in commands
    )
    return [
        words for words in unwrapped if _program(words) not in ("", "set", "echo", "export", "source", ".")
    ]


def _program(words: Argv) -> str:
    return next((word for word in words if not _ASSIGNMENT.match(word)), "")
