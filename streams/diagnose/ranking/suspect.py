"""What the ranker hands on."""

from msgspec import Struct


class Suspect(Struct, frozen=True):
    """A block of lines that may say why its section failed."""

    section: int
    line: int  # the one line that says what went wrong
    text: str
    lines: tuple[int, int]  # the block to show
    block: tuple[tuple[int, str], ...]  # its lines with their numbers; a long block loses its middle
    score: float  # from 0 to 1; comparable between sections and streams
    why: tuple[str, ...] = ()
    outlived: bool = False  # the program visibly went on after it


def lone_line(section: int, line: int, text: str, score: float, why: str) -> Suspect:
    return Suspect(section, line, text, (line, line), ((line, text),), score, (why,))
