"""Finding and reading the files that commands are pointed at."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from firstfault.core.errors import InputError
from firstfault.core.settings.root import Settings, parse_settings
from firstfault.core.text import decode_file

DEFAULT_CONFIG = Path("firstfault.toml")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="FIRSTFAULT_CONFIG",
        metavar="FILE",
        help="The settings. Default: firstfault.toml here, if there is one.",
    ),
]


def read_text(path: Path) -> str:
    try:
        return decode_file(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def load_settings(path: Path | None) -> Settings:
    if path is None and not DEFAULT_CONFIG.exists():
        return Settings()
    path = path or DEFAULT_CONFIG
    settings = parse_settings(read_text(path), str(path))
    rules = tuple(str(path.parent / file) for file in settings.diagnosis.rules)
    diagnosis = msgspec.structs.replace(settings.diagnosis, rules=rules)
    return msgspec.structs.replace(settings, diagnosis=diagnosis)
