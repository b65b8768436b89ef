"""Secrets that are given away by a name: `HF_TOKEN=...`, `"password": "..."`, `--api-key ...`.

Machine-learning logs are full of tokens that are no secret, and tracebacks quote code such as
`token=token`. So any value is masked only where a shell or an environment dump assigns it; elsewhere
the value has to look like a credential too.
"""

import re
from typing import NamedTuple

from firstfault.core.secrets.names import is_password_name, is_secret_name
from firstfault.core.secrets.scanning import Span

_ANY_CASE = [b"token", b"secret", b"password", b"passwd", b"passphrase", b"credential", b"credentials"]
_KEYS = (b"api", b"access", b"secret", b"private", b"account")
_ANY_CASE += [kind + gap + b"key" for kind in _KEYS for gap in (b"", b"_", b"-")]
_EXACT = b"_KEY _PASS _PWD _PAT _AUTH _auth AK SK WEBHOOK COOKIE sig -Signature".split()
# Each ends at or in a name. They are spelled out because plain strings compile many times faster.
TRIGGERS = (
    *(b"(?i)" + word + end for word in _ANY_CASE for end in (b"=", b":", b" =", b'"', b"'", b'\\\\"')),
    *(word + end for word in _EXACT for end in (b"=", b":", b'":', b"':")),
    *(word + b"_" for word in (b"TOKEN", b"SECRET", b"PASSWORD", b"API_KEY", b"WEBHOOK")),
    *(b"-" + word + b" " for word in (b"token", b"password", b"secret", b"api-key", b"api_key")),
)

_LOOK_BACK = 160
_JUDGED_BYTES = 64
# Trainers print `ms/token: 0.5` on every line, so a fraction is turned away first.
_TO_SEPARATOR = re.compile(rb"(?:\w{0,60}+\\?[\"']? ?[=:]| )(?! {0,32}\d{1,9}\.\d{1,20}(?:m?s)?[\s,|)}])")
# On reversed text: the separator, a space, a closing quote, the name, and perhaps a colour code.
_NAME = re.compile(rb"([=: ])( ?)((?:[\"']\\?)?)([\w.-]+?)(?:m[\d;]*\[\x1b|(?![\w.-]))")
_OPENING = re.compile(rb"( {0,32})(\$'|\\\"|[\"']|)")
_STAMP_ONLY = re.compile(rb"(?:\S{0,20}\d:\d\d\S{0,20} )?")
_TRACED = re.compile(rb"(?:^| )(?:\++|export|declare -x) ")

_NOT_A_VALUE = re.compile(
    rb"(?i:true|false|yes|no|on|off|none|null|nil|undefined|unset|empty|required|missing|read|write|\d{1,3})$"
    rb"|[=:]|\*+(\s|$)|\$[{(A-Z_]|\$[a-z_]+$|%\w+%|<[^<>]*>$|\{\{|\[[\w:]+\]|\(\w+\)|[\[{(]\W*$"
)
_CREDENTIAL = re.compile(
    rb"(?![a-z_]\w*(\.[a-z_]\w*)+(:\d+)?$|\w+://)"  # neither code, a place in code, nor an address
    rb"((?=.*[A-Za-z])(?=.*\d)[^\s()\[\]{}<>]{8,}$|[A-Za-z]{32})"
)

_BARE = re.compile(rb"[^\s\"'\x1b]*+")
_LISTED = re.compile(rb"[^\s\"'\x1b&,;)}]*+")
_BEFORE_HOST = re.compile(rb"[^\s\"'\x1b@]*+")
_REST_OF_LINE = re.compile(rb"[^\r\n\x1b]*+")
_QUOTED = {
    b"'": re.compile(rb"(?:'\\''|\\'(?=\w)|[^'\r\n])*+"),
    b"$'": re.compile(rb"(?:\\.|[^'\r\n])*+"),
    b'"': re.compile(rb'(?:\\.|[^"\r\n])*+'),
    b'\\"': re.compile(rb'(?:(?!\\")[^\r\n])*+'),
}


class _Assignment(NamedTuple):
    before: bytes  # the end of the line's text before the name
    name: str
    separator: bytes
    quote: bytes  # that opens the value

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("--")

    @property
    def in_query(self) -> bool:
        return self.before.endswith((b"?", b"&"))

    @property
    def in_shell(self) -> bool:
        if self.separator == b" ":
            return is_password_name(self.name) and bool(_TRACED.search(self.before))
        return self.separator == b"=" and (
            self.name.isupper() or self.is_flag or bool(_TRACED.search(self.before))
        )

    @property
    def is_dumped_password(self) -> bool:
        return is_password_name(self.name) and bool(_STAMP_ONLY.fullmatch(self.before))


def assigned_value(data: bytes, trigger_end: int) -> Span | None:
    """Find the secret, if any, that is assigned to the name which set off a trigger."""
    separator = _TO_SEPARATOR.match(data, trigger_end - 1)
    opening = separator and _OPENING.match(data, separator.end())
    if not opening or not (assignment := _assignment(data, opening)):
        return None
    start, extent = opening.end(), _extent(assignment)
    # Only its start is judged, so that a line of many harmless names takes linear time.
    ahead = _read(_REST_OF_LINE, data, start, start + _JUDGED_BYTES)
    value = _read(extent, ahead, 0, len(ahead))
    if not value or _NOT_A_VALUE.match(value) or not _is_secret(assignment, value, ahead):
        return None
    return start, start + len(_read(extent, data, start, len(data)))


def _assignment(data: bytes, opening: re.Match[bytes]) -> _Assignment | None:
    text = data[max(0, opening.start() - _LOOK_BACK) : opening.start()].rpartition(b"\n")[2]
    named = _NAME.match(text[::-1])
    if not named or not is_secret_name(name := named[4][::-1].decode()):
        return None
    found = _Assignment(text[: -named.end()], name, named[2] + named[1], opening[2])
    is_empty = found.separator == b"=" and opening[1]
    is_prose = found.separator == b" " and not found.is_flag
    closes_a_string = found.quote and found.before.endswith(found.quote) and not named[3]
    return None if is_empty or is_prose or closes_a_string else found


def _extent(assignment: _Assignment) -> re.Pattern[bytes]:
    if assignment.quote:
        return _QUOTED[assignment.quote]
    if assignment.in_query:
        return _LISTED
    if assignment.before.endswith(b"://"):
        return _BEFORE_HOST  # https://x-access-token:VALUE@host/repo
    if assignment.in_shell and assignment.before.endswith((b"'", b'"')):
        return _QUOTED[assignment.before[-1:]]  # -e 'NAME=two words'
    if assignment.separator == b"=" and assignment.is_dumped_password:
        return _REST_OF_LINE  # `env` quotes nothing, and a password may hold anything
    is_dumped = assignment.name.isupper() and assignment.before.endswith(b"  ")  # as Actions lists `env:`
    return _BARE if assignment.in_shell or is_dumped else _LISTED


def _is_secret(assignment: _Assignment, value: bytes, ahead: bytes) -> bool:
    if assignment.separator == b" " and value.startswith(b"-"):
        return False
    if assignment.in_shell or assignment.in_query or _CREDENTIAL.match(value):
        return True
    if assignment.quote:
        # In `input("Your password: ")` the quote closes a string.
        return value[:1] not in b" ),;+" and (assignment.name.isupper() or is_password_name(assignment.name))
    if assignment.before.endswith(b";"):
        return is_password_name(assignment.name)  # a connection string
    # `NAME: value` in a dumped environment, but not `NAME: unbound variable`.
    is_last_word = value == ahead.rstrip() and not re.search(rb"[(\[]", value)
    return is_last_word and (assignment.name.isupper() or assignment.is_dumped_password)


def _read(extent: re.Pattern[bytes], data: bytes, start: int, limit: int) -> bytes:
    found = extent.match(data, start, limit)
    return found[0] if found else b""
