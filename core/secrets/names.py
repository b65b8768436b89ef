"""Which names of variables, fields and flags say that their value is a secret."""

import re
from functools import lru_cache

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These read a name as lower-case words: `awsSecretKey` and `AWS_SECRET_KEY` are both "aws secret key".
_PASSWORD = re.compile(r"passw(or)?d\b|passphrase|\w (pass|pwd)$")
_SECRET = re.compile(
    r"token\b|secret\b|\b(api|access|secret|private|account) ?key\b"
    r"|\b(credentials?|[as]k|cookie|webhook|webhook url|amz signature|goog signature)$|\w (pat|auth)$|^sig$"
)
# In the environment a key is nearly always a secret. In code it is nearly always an index.
_INDEX = re.compile(r"\b(cache|restore|public|pub|primary|sort|hash|step|job|project|data|input|label) key$")
_ABOUT_A_SECRET = re.compile(
    r"(?<!webhook) (file|path|dir|ur[il]|endpoint|host|ids?|name|env|var|type|kind|mode|len|length|size|count"
    r"|limit|budget|ttl|timeout|expiry|expiration|enabled|required|stdin|helper|user|username|permissions)$"
    r"|^(use|has|is|no|with|enable|disable|skip|require|persist|max|min|num|n(?! \w )) "
)
_ANOTHER_SENSE = re.compile(
    r"\b(eos|bos|eod|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|image|video|audio|vision|per"
    r"|next|first|last|new|prev|input|output|to|inter) token\b"
    r"|token (index|num|ratio|rate|prob|dim|loss|latency|dispatcher|drop|dropping|acc|accuracy)\b"
    r"|\b(forward|backward|first|second|tests?|all|must|should) pass$"
)
_PATH = re.compile(r"(~|\.{1,2}|(/[a-z_.-]+){1,2})/[\w./@+-]*$|[A-Za-z]:\\")
# What throwaway services in CI have for a password, and switches.
_COMMON = re.compile(
    r"(?i)postgres(ql)?|password|changeme|localhost|database|rabbitmq|clickhouse|minioadmin|test(ing|ed)?"
    r"|(dis|en)abled|required|optional|undefined|anonymous|placeholder|production|development|\*+|\$\{.*"
)


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    words = _words(name)
    is_key = name.isupper() and words.endswith(" key") and not _INDEX.search(words)
    is_npm_login = name == "_auth"
    looks_secret = is_key or is_npm_login or _PASSWORD.search(words) or _SECRET.search(words)
    return bool(looks_secret) and not (_ABOUT_A_SECRET.search(words) or _ANOTHER_SENSE.search(words))


def is_password_name(name: str) -> bool:
    return bool(_PASSWORD.search(_words(name)))


def is_worth_masking(value: str) -> bool:
    """Say whether a secret variable's value can be masked wherever it appears, without wrecking the log."""
    if _PATH.match(value) or _COMMON.fullmatch(value):
        return False
    if re.fullmatch(r"[\d.]+", value):
        return len(value) >= 10
    return len(value) >= (8 if value.isalpha() else 6)


def _words(name: str) -> str:
    return " ".join(_WORDS.findall(name)).lower()
