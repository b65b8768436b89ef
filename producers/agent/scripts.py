"""Whether a command may have left tests unrun in a way that its output does not show."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from shutil import which

MAX_BYTES = 256 * 1024

_SHELL = re.compile(r"(?:.*[/ !])?(?:ba|da|a|k|z)?sh(?: -.*)?")
_IGNORED = re.compile(r"\\\n|(?:^|(?<=\s))#.*")
# Nothing runs after it. Launchers such as pip's go on in another language.
_EXEC = re.compile(r"^'*exec'? +[^\s\d<>].*", re.MULTILINE)
_RUNNERS = "pytest|unittest|ctest|jest|vitest|mocha|rspec|tox|nox|(?:go|npm|yarn|pnpm|make) test"
_RUNNER = re.compile(rf"(?<![\w.-])(?:{_RUNNERS})(?![\w./-])")
_NEXT_COMMAND = re.compile(r"(?:&&|\|\||[;\n])\s*[^\s;]")
_PYTHON = re.compile(r"(?:.*/)?python[\d.]*")
_STARTS_PROCESS = re.compile(r"\bsubprocess\b|\bos\.system\(")
_QUOTED_RUNNER = re.compile(rf"""(?:["']|-m )(?:{_RUNNERS})["' ]""")
# pytest says so when it stops early. These runners do not.
_FAIL_FAST = re.compile(
    r"(?<!\S)--?(?:(?:gtest_)?fail[-_]?fast|bail|stop-on-failure)\b|\bunittest\b.* -[a-z]?f[a-z]?\b"
)


def why_unfinished(command: Sequence[str]) -> str:
    scripts = [_IGNORED.sub(" ", script) for script in _scripts(command)]
    if any(map(_FAIL_FAST.search, [" ".join(command), *scripts])):
        return "the test runner was told to stop at its first failure"
    if any(map(_goes_on_after_tests, scripts)):
        return "the script has more to run after its tests; wrap the test runner itself"
    if _STARTS_PROCESS.search(script := _python_script(command)) and _QUOTED_RUNNER.search(script):
        return "the script decides the status, and may have more to run; wrap the test runner itself"
    return ""


def _python_script(command: Sequence[str]) -> str:
    """The file that Python runs, and not one that a test runner is given."""
    is_python = any(map(_PYTHON.fullmatch, command)) and not _RUNNER.search(" ".join(command))
    return next((_read(word) for word in (command if is_python else command[:1]) if word.endswith(".py")), "")


def _goes_on_after_tests(script: str) -> bool:
    """Its status of 1 may then come from a later command, or mean that those were never run."""
    last = _EXEC.search(script)
    text = script[: last.end()] if last else script
    if runner := _RUNNER.search(text):
        return bool(_NEXT_COMMAND.search(text, runner.end()))
    return "&&" in text and not last


def _scripts(command: Sequence[str]) -> Iterator[str]:
    program = _read(which(command[0]) or "")
    if program.startswith("#!") and _SHELL.fullmatch(program.partition("\n")[0].strip()):
        yield program
    for position, word in enumerate(command):
        if _SHELL.fullmatch(word):
            yield from (_read(argument) or argument for argument in command[position + 1 :])


def _read(path: str) -> str:
    try:
        if not Path(path).is_file():
            return ""
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES).decode(errors="replace")
    except OSError:
        return ""
