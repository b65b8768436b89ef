"""The last pass over text that anybody may read, as in a pull request's comment.

The log is one click away for those who may see it, so here a needless mask costs little. What the author
needs stays: numbers, commit hashes, checksums that are called so, test ids, paths and symbols.
"""

from collections.abc import Iterator
from functools import lru_cache

from firstfault.core.text.redaction import Redactor, masked
from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Span
from firstfault.core.text.secrets import named
from firstfault.core.text.secrets.names import Secrecy
from firstfault.core.text.secrets.values import PATH, looks_like_credential, looks_random

_LEAST_BYTES = 20  # of random text that nothing names
_NEEDED = lazy_regex(
    rb"(?<![^\s\"'(])[\w./-]++(?:::[\w.<>-]++)++(?:\[[^\]\s]*+\])?"  # a test's id
    rb"|\btest\w++\[[^\]\s]*+\]|\b[A-Z]:\\\S++"  # its name alone, and a path on Windows
    rb"|(?<![\w.])\d++\.\d++(?:e[+-]?\d++)?\b"
    rb"|(?<![\w+/])(?:_Z\w++|(?:GPU|MIG)-[0-9a-f-]++|0x[0-9a-f]++)"  # a C++ symbol, a device, an address
)
_IN_A_FOLDER = lazy_regex(rb"(?!\w+://)(?:[^+]*/)?[A-Z]?[a-z._-]{4,}/")
_UNBROKEN = lazy_regex(rb"[\w+/=-]{%d,}" % _LEAST_BYTES)
_SHORTENED = lazy_regex(rb"(?<=[\"'])([\w+/=-]{8,32}+)\.{3}(?=[\w+/=-]{8})")  # as pytest shows a long string
_COMMIT = lazy_regex(rb"(?:^|[\W_])[0-9a-f]{40}(?![0-9A-Za-z])")
_CHECKSUM = lazy_regex(rb"(?i)sha-?\d|md5|hash|digest|checksum|cache")
_HEX = lazy_regex(rb"[0-9a-fA-F-]{16,}")


@lru_cache(maxsize=2048)
def for_the_public(text: str) -> str:
    """It redacts again too: the text may be from before a rule was added, or from no log at all."""
    lines = Redactor().redact(text.encode(errors="replace") + b"\n").split(b"\n")[:-1]
    return b"\n".join(masked(line, list(_doubtful(line))) for line in lines).decode(errors="replace")


def _doubtful(line: bytes) -> Iterator[Span]:
    line = _NEEDED.sub(lambda found: b" " * len(found[0]), line)
    line = _SHORTENED.sub(rb"\g<1>000", line)  # its two ends are judged as one
    names = [(name.end(), secrecy) for name, secrecy in named.secret_names(line)]
    named_at = next((end for end, secrecy in names if secrecy != Secrecy.MAYBE), len(line))
    passwords = {end for end, secrecy in names if secrecy == Secrecy.PASSWORD}
    has_checksums, previous, since_password = bool(_CHECKSUM.search(line)), b"", 99
    for word in named.words(line):
        text = word[0]
        if since_password < 3 and looks_like_credential(text, Secrecy.PASSWORD):
            yield word.span()
        elif not (PATH.match(text) or _IN_A_FOLDER.match(text) or named.PUBLIC_WORD.search(previous)):
            is_named = word.start() > named_at
            for part in _UNBROKEN.finditer(line, *word.span()):
                rest = part[0] if is_named else _COMMIT.sub(b"", part[0])
                if looks_random(_HEX.sub(b"", rest) if has_checksums and not is_named else rest):
                    yield part.span()
        previous, since_password = text, 0 if word.end() in passwords else since_password + 1
