"""Secrets that are given away by a name: `HF_TOKEN=...`, `"password": "..."`, `--api-key ...`.

Machine-learning logs are full of tokens that are no secret, and tracebacks quote code such as
`token=token`. So any value is masked only where a shell or an environment dump assigns it; elsewhere
the value has to look like a credential too.
"""

import re
from functools import lru_cache

from firstfault.core.secrets.scanning import Span

# Each ends with the separator between a name and its value.
TRIGGERS = (
    rb"(?i)(token|secret|passw(or)?d|passphrase|credentials?|(api|access|secret|private|account)[_-]?key)"
    rb"(\\?[\"'])? ?[=:]",
    rb"(_KEY|_PASS|_PWD|_PAT|_AUTH|_auth|[_ \n][AS]K|WEBHOOK|COOKIE|[?&]sig|-Signature)[\"']?[=:]",
    rb"(TOKEN|SECRET|PASSWORD|API_KEY|WEBHOOK)_[A-Z0-9_]+[\"']?[=:]",
    rb"-(token|password|secret|api[_-]key) ",
)

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD = re.compile(r"passw(or)?d\b|passphrase|\w (pass|pwd)$")
_SECRET = re.compile(
    r"token\b|secret\b|\bcredentials?$|\w (pat|auth)$|\b[as]k$|\bwebhook( url)?$|\bcookie$|^sig$"
    r"|\b(amz|goog) signature$|\b(api|access|secret|private|account) ?key\b"
    r"|\b(app|auth|client|deploy|encryption|license|master|service|signing|ssh|storage|subscription|wandb) key$"
)
# A name that ends in one of these describes a secret, or counts tokens.
_ABOUT = re.compile(
    r"(?<!webhook) (file|path|dir|ur[il]|endpoint|host|ids?|name|env|var|type|kind|mode|len|length|size|count"
    r"|limit|budget|ttl|timeout|expiry|expiration|enabled|required|stdin|helper|index|num|ratio|rate|prob"
    r"|policy|dim|loss|latency|ms|user|username|dispatcher|drop|dropping)$"
    r"|^(use|has|is|no|with|enable|disable|skip|require|persist|max|min|num|n) "
    r"|\b(eos|bos|eod|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|image|video|audio|vision|per"
    r"|next|first|last|new|prev|input|output|to|inter|unexpected|invalid) token\b"
)
_NOT_A_VALUE = re.compile(
    rb"(?i)(true|false|yes|no|on|off|none|null|nil|undefined|unset|empty|required|missing|not|read|write|\d{1,3})$"
    rb"|\*+$|\$[{(A-Z_]|%\w+%|<[^<>]*>$|\{\{|\[\w+\]|\(\w+\)|[\[{(]\W*$"
)
_PATH = re.compile(r"(~|\.{1,2}|(/[a-z_.-]+){1,2})/[\w./@+-]*$|[A-Za-z]:\\")
_CREDENTIAL = re.compile(
    rb"(?=.*[A-Za-z])(?=.*\d)(?![a-z_]\w*(\.[a-z_]\w*)+$)[^\s()\[\]{}<>]{8,}$|[A-Za-z]{32}"
)

_LOOK_BACK = 120
_JUDGED_BYTES = 64
# On reversed text: the separator, the name, and what comes before it.
_NAME = re.compile(rb"([=: ])( ?)((?:[\"']\\?)?)([\w.-]+?)(?:m[\d;]*\[\x1b|(?![\w.-]))")
_LINE_START = re.compile(rb"(?:^|\n)(?:\S*\d:\d\d\S* )?$")
_TRACED = re.compile(rb"(?:\+|export|declare -x|local) $")
_OPENING = re.compile(rb"( *)(\$'|\\\"|[\"']|)")
_BARE = re.compile(rb"[^\s\"'\x1b]*+")
_LISTED = re.compile(rb"[^\s\"'\x1b&,;]*+")
_REST_OF_LINE = re.compile(rb"[^\r\n\x1b]*+")
_QUOTED = {
    b"'": re.compile(rb"(?:'\\''|\\'(?=\w)|[^'\r\n])*+"),
    b"$'": re.compile(rb"(?:\\.|[^'\r\n])*+"),
    b'"': re.compile(rb'(?:\\.|[^"\r\n])*+'),
    b'\\"': re.compile(rb'(?:(?!\\")[^\r\n])*+'),
}


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    words = _words(name)
    return bool(_PASSWORD.search(words) or _SECRET.search(words)) and not _ABOUT.search(words)


def is_worth_masking(value: str) -> bool:
    """Say whether a secret variable's value can be masked wherever it appears, without wrecking the log."""
    if _PATH.match(value) or _NOT_A_VALUE.fullmatch(value.encode(errors="replace")):
        return False
    # Services in CI often have a word for a password, such as `postgres`.
    is_word = re.fullmatch(r"[A-Z]?[a-z]+|[A-Z]+|[\d.]+", value)
    return len(value) >= (12 if is_word else 6)


def assigned_value(data: bytes, after: int) -> Span | None:
    """Find the secret, if any, that follows the separator which ends at `after`."""
    before = data[max(0, after - _LOOK_BACK) : after]
    named = _NAME.match(before[::-1])
    if not named or not is_secret_name(name := named[4][::-1].decode()):
        return None
    opening = _OPENING.match(data, after, after + _JUDGED_BYTES)
    assert opening
    separator, start, before = named[1], opening.end(), before[: -named.end()]
    tight = separator == b"=" and not named[2]
    if (tight and opening[1]) or (separator == b" " and not name.startswith("--")):
        return None
    in_shell = tight and (name.isupper() or name.startswith("-") or bool(_TRACED.search(before)))
    extent = _extent(name, before, opening[2], in_shell)
    value = _read(extent, data, start, start + _JUDGED_BYTES)
    if not value or value[:1] in b"=:" or _NOT_A_VALUE.match(value):
        return None
    if not (in_shell or _is_plainly_secret(name, value, before, bool(opening[2]), data, start)):
        return None
    return start, start + len(_read(extent, data, start, len(data)))


def _is_plainly_secret(name: str, value: bytes, before: bytes, quoted: bool, data: bytes, start: int) -> bool:
    if name.startswith("--") and value.startswith(b"-"):
        return False
    if _CREDENTIAL.match(value) or before.endswith((b"?", b"&")):
        return True
    if _is_password(name) and (quoted or name.startswith("--") or before.endswith(b";")):
        return True
    # `NAME: value` in a dumped environment, but not `NAME: unbound variable`.
    ends_line = value == _read(_REST_OF_LINE, data, start, start + _JUDGED_BYTES).rstrip()
    is_dumped = name.isupper() or (_is_password(name) and bool(_LINE_START.search(before)))
    return is_dumped and (quoted or (ends_line and b"(" not in value and b"[" not in value))


def _extent(name: str, before: bytes, quote: bytes, in_shell: bool) -> re.Pattern[bytes]:
    if before.endswith((b"'", b'"')) and in_shell and not (quote and quote != before[-1:]):
        return _QUOTED[before[-1:]]  # -e 'NAME=two words'
    if quote:
        return _QUOTED[quote]
    if not in_shell or before.endswith((b"?", b"&")):
        return _LISTED
    # `env` quotes nothing, and a password may hold anything.
    return _REST_OF_LINE if _is_password(name) and _LINE_START.search(before) else _BARE


def _read(extent: re.Pattern[bytes], data: bytes, start: int, limit: int) -> bytes:
    found = extent.match(data, start, limit)
    return found[0] if found else b""


def _is_password(name: str) -> bool:
    return bool(_PASSWORD.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(_WORDS.findall(name)).lower() if name != "_auth" else "npm auth"
