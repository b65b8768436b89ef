"""What both searches of stored lines need to find text as a reader sees it."""

import re

# As terminals take them, as `tput sgr0` ends them, and as `gh run view --log` spells them out.
_COLOURS = r"'\\x1b(\\[[0-9;]*[A-Za-z]|\\(B)|\\^\\[\\[[0-9;]*[mK]'"
UNCOLOURED = f"replaceRegexpAll(text, {_COLOURS}, '')"
# Any short number is in the fraction of some line's stamp. GitHub's have a fixed width.
_UNSTAMPED = "if(substring(text, 11, 1) = 'T' AND substring(text, 28, 2) = 'Z ', substring(text, 30), text)"


def holds(text: str, position: str) -> str:
    """Return the SQL condition that a line shows the parameter `text`."""
    line = "text" if re.match(r"\d{4}-\d\d-\d\d", text) else _UNSTAMPED
    plain = f"replaceRegexpAll({line}, {_COLOURS}, '')"
    return (
        f"if(position(text, '\\x1b') > 0 OR position(text, '^[[') > 0, "
        f"{position}({plain}, {{text:String}}), {position}({line}, {{text:String}})) > 0"
    )


def position_ignoring_case(text: str) -> str:
    """Name the SQL function. The one for ASCII is quicker."""
    return "positionCaseInsensitive" if text.isascii() else "positionCaseInsensitiveUTF8"


def longest_word(text: str) -> str | None:
    """Colours seldom change inside a word, so looking for it first spares most lines their removal."""
    return max(re.findall(r"[^\W_]+", text), key=len, default=None)
