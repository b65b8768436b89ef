"""Finding and reading the files that commands are pointed at."""

from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict, replace

from firstfault.core.errors import InputError
from firstfault.core.settings.root import Settings, parse_settings
from firstfault.core.settings.section import Section
from firstfault.core.text import decode_file

DEFAULT_CONFIG = Path("firstfault.toml")
MAX_TEXT_BYTES = 16 * 1024 * 1024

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
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path} has over {MAX_TEXT_BYTES:,} bytes; is it the right file?")
    return decode_file(data)


def load_settings(path: Path | None) -> Settings:
    if path is None and not DEFAULT_CONFIG.exists():
        return Settings()
    path = path or DEFAULT_CONFIG
    return _with_paths_from(path.parent, parse_settings(read_text(path), str(path)))


def _with_paths_from(folder: Path, settings: Settings) -> Settings:
    """Paths in the settings start at their file, wherever the command runs."""
    rules = tuple(str(folder / file) for file in settings.diagnosis.rules)
    sections: dict[str, Section] = {"diagnosis": replace(settings.diagnosis, rules=rules)}
    for name, section in asdict(settings).items():
        values = asdict(section) if isinstance(section, Section) else {}
        if files := {
            key: str(folder / file) for key, file in values.items() if key.endswith("_file") and file
        }:
            sections[name] = replace(section, **files)
    return replace(settings, **sections)
