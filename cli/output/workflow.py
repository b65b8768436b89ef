"""Output for GitHub's runner, which obeys commands that it finds anywhere in a plain line.

So each line is a command of ours, and all other text is the escaped data of one.
"""

import logging
from collections import Counter
from collections.abc import Iterable

from firstfault.core.events.effects import Annotation
from firstfault.core.text.decoding import encodable

MAX_OF_A_LEVEL = 10  # the runner drops a step's further ones

_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY = _DATA | str.maketrans({":": "%3A", ",": "%2C"})


def command(name: str, data: str, **properties: object) -> str:
    listed = ",".join(f"{key}={str(value).translate(_PROPERTY)}" for key, value in properties.items())
    return encodable(f"::{name} {listed}::{data.translate(_DATA)}")


def print_annotations(annotations: Iterable[Annotation]) -> None:
    shown = Counter[str]()
    for one in annotations:
        shown[one.level] += 1
        if shown[one.level] <= MAX_OF_A_LEVEL:
            name = "error" if one.level == "failure" else one.level
            print(command(name, one.message, file=one.path, line=one.line, title=one.title), flush=True)


class AsCommands(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        name = "warning" if record.levelno >= logging.WARNING else "notice"
        return command(name, super().format(record), title="firstfault")
