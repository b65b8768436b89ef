"""TeamCity's service messages: `##teamcity[name key='value' ...]`."""

import re

from firstfault.core.text.regexes import lazy_regex

_ATTRIBUTE = lazy_regex(r"\b(\w++) ?= ?'((?:[^'|]|\|.)*+)'")
_ESCAPE = lazy_regex(r"\|(?:0x([0-9a-cA-CeEfF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2})|(.))")


def attribute(message: str, key: str) -> str | None:
    for match in _ATTRIBUTE.finditer(message):
        if match[1] == key:
            return _ESCAPE.sub(_unescape, match[2])
    return None


def _unescape(escape: re.Match[str]) -> str:
    # Names are shown on one line, and half of a surrogate pair could not be stored.
    return chr(int(escape[1], 16)) if escape[1] else " " if escape[2] in "nr" else escape[2]
