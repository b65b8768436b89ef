"""What both searches of stored lines need to find text as a reader sees it."""

import re

UNCOLOURED = r"replaceRegexpAll(text, '\\x1b\\[[0-9;]*[A-Za-z]', '')"


def position_ignoring_case(text: str) -> str:
    """Name the SQL function. The one for ASCII is quicker."""
    return "positionCaseInsensitive" if text.isascii() else "positionCaseInsensitiveUTF8"


def longest_word(text: str) -> str | None:
    """Colours seldom change inside a word, so looking for it first spares most lines their removal."""
    return max(re.findall(r"[^\W_]+", text), key=len, default=None)
