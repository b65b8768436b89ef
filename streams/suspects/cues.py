"""The cues of cues.toml, and their scanners."""

import tomllib
from importlib.resources import files
from typing import NamedTuple

from firstfault.streams.scanning import LineScanner


class Cue(NamedTuple):
    name: str
    meaning: str
    patterns: list[str]
    level: int = 0


SOURCE = files("firstfault.streams.suspects").joinpath("cues.toml").read_text("utf-8")
_TABLES = tomllib.loads(SOURCE)
ALARMS = tuple(Cue(name, **fields) for name, fields in _TABLES["alarms"].items())
HINTS = tuple(Cue(name, **fields) for name, fields in _TABLES["hints"].items())
CUES = ALARMS + HINTS
COLUMN = {cue.name: column for column, cue in enumerate(CUES)}


class CueScanner:
    """`scan` is a LineScanner's, and `columns` gives the cue of each of its patterns."""

    def __init__(self, cues: tuple[Cue, ...]) -> None:
        self.columns = [COLUMN[cue.name] for cue in cues for _ in cue.patterns]
        self.scan = LineScanner([pattern for cue in cues for pattern in cue.patterns]).scan


ALARM_SCANNER = CueScanner(ALARMS)
HINT_SCANNER = CueScanner(HINTS)
