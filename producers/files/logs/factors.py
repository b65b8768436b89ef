"""Factor files, which enter the pipeline as the `kpis` lines that say the same."""

import io

from msgspec.structs import replace

from firstfault.core.kpis import FACTOR_SUFFIX, parse_factors
from firstfault.core.text.decoding import decode_file
from firstfault.core.text.regexes import lazy_regex
from firstfault.producers.files.logs.files import File

_MAX_BYTES = 16 * 1024 * 1024
_FIRST_RECORD = lazy_regex(r'(?im)(?:[ \t]*(?:#.*)?\n)*[ \t"]*\[*(?:[-+\d.e, \]\["]|nan|infinity|inf)+$')


def factor_name(file_name: str) -> str | None:
    """Name the KPI that a file of this name would hold. Windows may have changed the suffix's case."""
    name, suffix = file_name[: -len(FACTOR_SUFFIX)], file_name[-len(FACTOR_SUFFIX) :]
    return name if name and suffix.lower() == FACTOR_SUFFIX else None


def as_kpi_lines(file: File) -> File | None:
    """Return None for any other file, such as the log of a job called scale_factor."""
    name = factor_name(file.name)
    if name is None or file.size > _MAX_BYTES:
        return None
    text = decode_file(b"".join(file.blocks()))
    if not _FIRST_RECORD.match(text):
        return None
    lines = "".join(f"kpis\t{name}\t{value!r}\n" for value in parse_factors(text, file.source)).encode()
    return replace(file, opener=lambda: io.BytesIO(lines), size=len(lines))
