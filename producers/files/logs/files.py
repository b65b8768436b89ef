"""Finds the files that PATH arguments stand for, and reads each once to be sure that it can be read."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.errors import InputError
from firstfault.core.text.decoding import encodable
from firstfault.core.text.regexes import lazy_regex
from firstfault.producers.files.junit.parser import parse
from firstfault.producers.files.logs import content
from firstfault.producers.files.logs.content import Opener, reading

JOB_LIST = "jobs.json"
MAX_EXPANDED_BYTES = 8 * 1024**3  # of one compressed file or archive
MAX_MEMBERS = 50_000

_PACKED = lazy_regex(r"(?i)(?<=.)\.(gz|zstd?)$")
_NOT_A_FOLDER_OF_LOGS = lazy_regex(r"\.[^.].*|__MACOSX|__pycache__|node_modules")
_NOT_A_LOG = lazy_regex(
    r"(?i)\..*|(licen[cs]e|copying|notice|readme|changelog|authors|makefile|dockerfile)(-\w+)?(\.txt)?"
    r"|(requirements[\w-]*|constraints|cmakelists|labels)\.txt"
    r"|.*\.(md|rst|html?|css|svg|jsonl?|ipynb|[ct]sv|ya?ml|toml|ini|cfg|conf|lock|env|results|patch|diff"
    r"|pyi?|sh|bat|ps1|[jt]sx?|c|cc|cpp|cu|h|hpp|go|rs|java|rb|sql|pem|key|crt"
    r"|whl|jar|egg|npz|pt|pth|ckpt|pdparams|safetensors|docx|xlsx|pptx)"
    # What editors, browsers, macOS and Windows leave beside a log, often with a copy of its text.
    r"|.*~|#.*#|icon\r|.*:zone\.identifier|.*\.(bak|orig|swp|crdownload|part|pid|url|webloc)"
)
_PACKED_LOG = lazy_regex(r"(?i).*\.log\.(xz|bz2|7z|rar|zip|tar)")
_GITHUB_STAMP = lazy_regex(rb"(\xef\xbb\xbf)?\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?Z ")


class File(Struct, frozen=True):
    source: str  # as it was given, or joined to the folder or archive that was
    path: PurePath  # absolute; an archive counts as a folder
    opener: Opener
    given: bool  # named by itself, not found
    size: int = 0  # uncompressed
    checksum: int = 0
    from_github: bool = False  # it starts with a timestamp of GitHub Actions
    is_report: bool = False  # JUnit XML

    @property
    def name(self) -> str:
        """Without the suffix of its compression."""
        return _PACKED.sub("", encodable(self.path.name))

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    def blocks(self) -> Iterator[bytes]:
        """Yield what the file held when it was found, though it may have grown since."""
        left = self.size
        for block in content.blocks(self.opener, self.source):
            if left:
                yield block[:left]
            if (left := left - len(block)) <= 0:
                return


class ExpansionLimit(Struct):
    """How much more one compressed file or archive may expand."""

    source: str
    most: int
    used: int = 0

    def take(self, size: int) -> None:
        self.used += size
        if self.used > self.most:
            raise InputError(f"{self.source} expands to over {self.most:,} bytes; unpack it first")


def find_files(paths: Sequence[str]) -> list[File]:
    """Return the logs, JUnit reports and job lists, in the order given and each once."""
    files: dict[PurePath, File] = {}
    for path in dict.fromkeys(paths):
        with reading(encodable(path)):
            found = list(_expand(path))
        if not found:
            raise InputError(f"{encodable(path)} holds no logs")
        for file in found:
            files.setdefault(file.path, file)
    return list(files.values())


def extract(path: Path, folder: Path, most: int) -> list[Path]:
    """`zipfile` keeps each file inside the folder and to its stated size, and makes no links."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in _listing(archive, "it") if not member.is_dir()]
        ExpansionLimit("it", most).take(sum(member.file_size for member in members))
        for member in members:
            _check_packing(member, member.filename)
        try:
            return [Path(archive.extract(member, folder)) for member in members]
        except ValueError as error:  # a name that no file can have
            raise zipfile.BadZipFile(error) from error


def natural_order(name: str) -> list[str]:
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _expand(given: str) -> Iterator[File]:
    if not given:
        raise InputError("a path is empty")
    path = Path(given)
    if given == "-":
        if sys.stdin is None:
            raise InputError("cannot read -: standard input is closed")
        yield from _piped(given, Path("/dev/stdin"), sys.stdin.buffer)
    elif path.is_dir():
        yield from _folder(given)
    elif path.is_file():
        yield from _on_disk(given, path.parent.resolve() / path.name, given=True)
    else:
        with path.open("rb") as pipe:
            yield from _piped(given, path.absolute(), pipe)


def _folder(folder: str) -> Iterator[File]:
    with reading(encodable(folder)), os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: natural_order(entry.name))
    resolved = Path(folder).resolve()
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if not _NOT_A_FOLDER_OF_LOGS.fullmatch(entry.name):
                yield from _folder(entry.path)
        elif entry.is_file() and _may_be_wanted(entry.name):
            yield from _on_disk(entry.path, resolved / entry.name, given=False)


def _may_be_wanted(name: str) -> bool:
    name = _PACKED.sub("", name)
    return name == JOB_LIST or not _NOT_A_LOG.fullmatch(name)


def _on_disk(source: str, path: Path, given: bool) -> Iterator[File]:
    file = File(encodable(source), path, lambda: path.open("rb"), given)
    return _unpack(file, lambda: zipfile.ZipFile(path))


def _piped(source: str, path: Path, pipe: IO[bytes]) -> Iterator[File]:
    """A pipe can be read only once, so it is copied to a file that has no name."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    atexit.register(copy.close)
    shutil.copyfileobj(pipe, copy)
    copy.flush()

    def rewound() -> IO[bytes]:
        os.lseek(copy.fileno(), 0, os.SEEK_SET)
        return os.fdopen(copy.fileno(), "rb", closefd=False)

    return _unpack(File(encodable(source), path, rewound, True), lambda: zipfile.ZipFile(rewound()))


def _unpack(file: File, as_archive: Callable[[], zipfile.ZipFile]) -> Iterator[File]:
    with reading(file.source):
        with file.opener() as opened:
            magic = opened.read(4)
        if magic not in (b"PK\x03\x04", b"PK\x05\x06"):
            yield from _checked(
                file,
                ExpansionLimit(file.source, MAX_EXPANDED_BYTES) if content.is_compressed(magic) else None,
            )
        elif file.given or file.name.lower().endswith(".zip"):
            members = list(_members(file, as_archive))
            # An archive of one log is that log, as a .gz is.
            yield from [replace(members[0], source=file.source)] if len(members) == 1 else members


@lru_cache(maxsize=1)
def _opened(as_archive: Callable[[], zipfile.ZipFile]) -> zipfile.ZipFile:
    """Reading its directory for every member would be slow; keeping all open would use up descriptors."""
    return as_archive()


def _open_member(as_archive: Callable[[], zipfile.ZipFile], member: zipfile.ZipInfo) -> IO[bytes]:
    return _opened(as_archive).open(member)


def _members(archive: File, as_archive: Callable[[], zipfile.ZipFile]) -> Iterator[File]:
    members = _listing(_opened(as_archive), archive.source)
    allowance = ExpansionLimit(archive.source, MAX_EXPANDED_BYTES)
    for member in sorted(members, key=lambda member: natural_order(member.filename)):
        name = member.filename.replace("\\", "/").lstrip("/")
        inner = PurePosixPath(name)
        in_skipped_folder = any(map(_NOT_A_FOLDER_OF_LOGS.fullmatch, inner.parent.parts))
        if not name or name.endswith("/") or in_skipped_folder or not _may_be_wanted(inner.name):
            continue
        source = f"{archive.source}/{name}"
        _check_packing(member, source)
        opener = partial(_open_member, as_archive, member)
        yield from _checked(File(source, archive.path / inner, opener, given=False), allowance)


def _listing(archive: zipfile.ZipFile, source: str) -> list[zipfile.ZipInfo]:
    if len(members := archive.infolist()) > MAX_MEMBERS:
        raise InputError(f"{source} holds over {MAX_MEMBERS:,} files; unpack it first")
    return members


def _check_packing(member: zipfile.ZipInfo, source: str) -> None:
    if member.flag_bits & 1:
        raise InputError(f"{source} is encrypted; unpack the archive first")
    # The other methods are unpacked with no bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{source} is not packed with Deflate; unpack the archive first")


def _checked(file: File, allowance: ExpansionLimit | None) -> Iterator[File]:
    """Yield the file with its measurements, unless it is to be passed over."""
    blocks = content.blocks(file.opener, file.source)
    first = next(blocks, b"")
    sample = first[: content.SAMPLE_BYTES]
    kind = content.kind_of(sample)
    if kind == "log" and file.name.lower().endswith(".xml"):
        if not file.given:
            return
        kind = "junit"  # its parser says why it is none
    match kind:
        case "binary" if file.given or file.name == JOB_LIST or _PACKED_LOG.fullmatch(file.name):
            raise InputError(f"{file.source} is not a log: it is {content.describe_binary(sample)}")
        case "log" | "junit":
            file = replace(file, is_report=kind == "junit", from_github=bool(_GITHUB_STAMP.match(sample)))
            yield _measured(file, chain([first], blocks), allowance)


def _measured(file: File, blocks: Iterator[bytes], allowance: ExpansionLimit | None) -> File:
    """A report is parsed in the same pass, so that a bad one is refused without being read to its end."""
    size = checksum = 0

    def counted() -> Iterator[bytes]:
        nonlocal size, checksum
        for block in blocks:
            size, checksum = size + len(block), zlib.crc32(block, checksum)
            if allowance:
                allowance.take(len(block))
            yield block

    deque(parse(counted(), file.source) if file.is_report else counted(), maxlen=0)
    return replace(file, size=size, checksum=checksum)
