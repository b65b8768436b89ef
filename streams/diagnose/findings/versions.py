"""Reads the versions that pip, uv, conda, docker and nvidia-smi print. `surroundings` finds the lines."""

import re
from collections.abc import Iterator

from msgspec import Struct

from firstfault.core.text.regexes import lazy_regex
from firstfault.core.versions import Versions
from firstfault.streams.diagnose.scanning import line_end

MAX_BYTES = 32 * 1024  # about 1,200 packages
_MAX_EACH = 3
_MAX_LINE = 64 * 1024
_ROOM_FOR_MACHINE = 4 * 1024  # packages cannot crowd out what is printed after them

_NAME = r"[A-Za-z_][\w.~-]{0,63}"
_NUMBER = r"\d[\w.+!]{0,47}"
_START = r"^(?:#\d+ [\d.]+ )?"  # BuildKit puts its step and time first
_DIGEST = r"sha256:([0-9a-f]{12})"
_IMAGE = r"([\w./:-]{1,160})"

# Each gives a name and a version.
_PACKAGES = (
    rf"Requirement already satisfied: ({_NAME})\S* in .*\(({_NUMBER})\)$",
    rf"{_START}(?: [+~] )?({_NAME})==({_NUMBER})(?: \(from .*)?$",  # uv, and pip freeze
    rf"{_START}  \+ ({_NAME}) +({_NUMBER})  +\w+  +\w",  # mamba
)
# conda's new and changed packages. Only the ends are scanned for: the starts would make that twice as slow.
_CONDA_ENDS = (rf"\w::({_NAME})-({_NUMBER})-\w+ *$", rf" --> ({_NUMBER})-\w+ *$")
_CONDA = (rf"{_START}  \S+ .*{_CONDA_ENDS[0]}", rf"{_START}  ({_NAME}) .*{_CONDA_ENDS[1]}")
# Each gives a version.
_MACHINE = {
    "NVIDIA driver": r"(?:NVIDIA-SMI .*|^)Driver Version *: (\d[\d.]{1,15})",
    "CUDA": r"(?:NVIDIA-SMI .*|^)CUDA Version *: (\d[\d.]{1,15})",
    "CUDA toolkit": r"Cuda compilation tools, release [\d.]+, V(\d[\d.]{1,15})",
    "runner image": r"^Image Release: \S+/tag/([\w.%-]{1,60})$",
}
_INSTALLED = r"Successfully installed [A-Za-z]"
_PULLED_DIGEST = rf"^Digest: {_DIGEST}"
_PULLED = rf"^Status: (?:Downloaded newer image|Image is up to date) for {_IMAGE}"
_PINNED = rf"^(?:#\d+ (?:\[.*\] )?FROM|Using docker image \S+ for) {_IMAGE}(?: with digest \S+)?@{_DIGEST}"
TABLE_LINE = rf"{_START}(?:Package +Version(?: +[A-Za-z ]+)?|[# ] Name +Version +Build +Channel *)$"


def _for_hyperscan(*patterns: str) -> list[str]:
    """Counted repeats make it slow to compile, and the lines are matched again anyway."""
    return [re.sub(r"\{[01],\d+\}|\{12\}", "*", pattern) for pattern in patterns]


VERSION_LINES = _for_hyperscan(
    *_PACKAGES, *_CONDA_ENDS, *_MACHINE.values(), _INSTALLED, _PULLED_DIGEST, _PULLED, _PINNED
)

_ROW = lazy_regex(rf"{_START}(?:[ ─-]+$| *({_NAME}) +({_NUMBER})(?: |$))")
_WHEEL = lazy_regex(rf"({_NAME})-({_NUMBER})")


class PrintedVersions(Struct, omit_defaults=True):
    found: Versions = {}
    size: int = 0
    digest: str = ""  # of the image that is being pulled
    in_table: bool = False


def read_line(state: PrintedVersions, line: bytes) -> None:
    text = line[-_MAX_LINE:].rpartition(b"\r")[2].decode(errors="ignore")
    for name, version in _packages(text):
        _add_package(state, name, version)
    for name, pattern in _MACHINE.items():
        if match := re.search(pattern, text[:500]):
            _add(state, name, match[1].replace("%2F", "/"), MAX_BYTES)
    if match := re.search(_PULLED_DIGEST, text):
        state.digest = match[1]
    elif match := re.search(_PINNED, text[:500]):
        _add_image(state, match[1], match[2])
    elif (match := re.search(_PULLED, text)) and state.digest:
        _add_image(state, match[1], state.digest)
        state.digest = ""


def read_table(state: PrintedVersions, text: bytes, start: int) -> None:
    """Read the rows from there on. By itself a row looks like too much else to be scanned for."""
    state.in_table = True
    while state.in_table and start < len(text):
        end = line_end(text, start)
        row = _ROW.match(text[start : min(end, start + 500)].decode(errors="ignore"))
        if row and row[1]:
            _add_package(state, row[1], row[2])
        state.in_table, start = bool(row), end + 1


def _packages(text: str) -> Iterator[tuple[str, str]]:
    if installed := re.search(_INSTALLED, text):
        wheels = text[installed.end() - 1 :].split()
        yield from ((match[1], match[2]) for match in map(_WHEEL.fullmatch, wheels) if match)
    elif match := next(filter(None, (re.search(one, text[:2_000]) for one in _PACKAGES + _CONDA)), None):
        yield match[1], match[2]


def _add_package(state: PrintedVersions, name: str, version: str) -> None:
    _add(state, re.sub(r"[-_.]+", "-", name).strip("-").lower(), version, MAX_BYTES - _ROOM_FOR_MACHINE)


def _add_image(state: PrintedVersions, reference: str, digest: str) -> None:
    folder, slash, last = reference.removeprefix("docker.io/").removeprefix("library/").rpartition("/")
    name, _, tag = last.partition(":")
    _add(state, f"image {folder}{slash}{name}", f"{tag}@{digest}", MAX_BYTES)


def _add(state: PrintedVersions, name: str, version: str, room: int) -> None:
    known = state.found.pop(name, [])
    latest = [*(other for other in known if other != version), version][-_MAX_EACH:]
    state.size -= _size(name, known)
    # What finds no room is forgotten whole, since an older version in its place would be a false change.
    if state.size + _size(name, latest) <= room:
        state.found[name] = latest
        state.size += _size(name, latest)


def _size(name: str, versions: list[str]) -> int:
    return sum(len(text) + 2 for text in (name, *versions)) if versions else 0
