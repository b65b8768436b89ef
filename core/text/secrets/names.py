"""How surely the name of a variable, field, flag or command says that a secret comes with it."""

from enum import IntEnum
from functools import lru_cache

from firstfault.core.text.regexes import lazy_regex


class Secrecy(IntEnum):
    NONE = 0
    FAINT = 1  # a bare `key`, which is mostly an index
    MAYBE = 2  # METRIC_KEY and eos_token as well as WANDB_KEY: only the value can tell
    SURE = 3
    PASSWORD = 4  # chosen by a person, so it can look like anything


# One of these ends in or just after every name that is worth a look.
TRIGGERS = (
    *(b"(?i:%b)[^a-zS]" % word for word in b"token secret password passwd passphrase webhook bearer".split()),
    *(b"(?i)%b[^\\w./-]" % word for word in b"key key.data auth login cookie credentials? _creds".split()),
    *(b"(?i)%b[=:\"' ]" % word for word in rb"[\w.-]pass secrets passwords api.keys".split()),
    rb"(?i)(\b|_)(pwd?|psw|pat|[as]k|sas|salt|passcode)[=:\"' ]",
    *b"(?i)session[=\"'] (?i)key_ SecretS AK[=:\"'] SK[=:\"'] sig= Signature=".split(),
    *b"pass[=:\"'] PASS= KEYS= TOKENS= -Api:".split(),
)

_WORDS = lazy_regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These read a name as lower-case words: `awsSecretKey` and `AWS_SECRET_KEY` are both "aws secret key".
_PASSWORD = lazy_regex(
    r"passw(or)?d\b|passphrase|\w (pwd|psw)$|\b(db|user|admin|root|smtp|mail|ssh|store|key) ?(pass|pw)$"
)
_SURE = lazy_regex(
    r"\b(api|access|auth|secret|private|account|client|service|signing|encryption|master|admin|deploy|license"
    r"|ssh|gpg|hf|hub|github|refresh) ?(key|token)\b"
    r"|secret\b|\b(credentials?|creds|bearer|webhook|webhook url|(amz|goog) signature)$|\w pat$"
    r"|^(token|sig)$"
)
_SURE_IN_CAPITALS = lazy_regex(r"token\b|\b(auth|cookie|[as]k)$")
_MAYBE = lazy_regex(
    r"token\b|(key|key data|auth|pass)$"
    r"|\b(login|cookie|session|pwd?|pat|[as]k|sas|salt|passcode|api|signature)$"
)
_ABOUT_A_SECRET = lazy_regex(
    r"(?<!webhook) (file|path|dir|ur[il]|endpoint|host|ids?|name|env|var|type|kind|mode|len|length|size|count"
    r"|limit|budget|ttl|timeout|expiry|expiration|enabled|required|stdin|helper|user|username|permissions"
    r"|py|js|json|txt|ya?ml)$"
    r"|^(use|has|is|no|with|enable|disable|skip|require|persist|max|min|num|n(?! \w )) "
    r"|\b(cache|restore|public|pub|primary|sort|hash|step|job|project|host) ?key$"
)
_ANOTHER_SENSE = lazy_regex(
    r"\b(eos|bos|eod|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|image|video|audio|vision|per"
    r"|next|first|last|new|prev|input|output|to|inter|placeholder|initializer|instance|class|trigger) token\b"
    r"|token (index|num|ratio|rate|prob|dim|loss|latency|dispatcher|drop|dropping|acc|accuracy)\b"
    r"|\b(forward|backward|first|second|tests?|all|must|should) pass$"
)


@lru_cache(maxsize=8192)
def secrecy_of(name: str) -> Secrecy:
    # A plural is as often a count, or a list of names.
    if name.lower().endswith(("keys", "tokens", "secrets", "passwords")):
        return Secrecy.MAYBE if secrecy_of(name[:-1]) >= Secrecy.SURE else Secrecy.NONE
    words = " ".join(_WORDS.findall(name)).lower()
    if _ABOUT_A_SECRET.search(words):
        return Secrecy.NONE
    if not _ANOTHER_SENSE.search(words):
        if _PASSWORD.search(words) or (name.isupper() and words.endswith(" pass")):
            return Secrecy.PASSWORD
        if _SURE.search(words) or (name.isupper() and _SURE_IN_CAPITALS.search(words)):
            return Secrecy.SURE
    if (words == "key" or words.endswith(("session", "pass"))) and not name.startswith("--"):
        return Secrecy.FAINT
    return Secrecy.MAYBE if _MAYBE.search(words) else Secrecy.NONE
