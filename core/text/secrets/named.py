"""Secrets that a name gives away: a secret-looking name, then a credential-looking value.

How much the value must look like one depends on what lies between them:
- Where a shell or a dump of variables assigns it to a sure name, it may be anything.
- After other punctuation, as in `api_key: str = ...` or `'--password', ...`, `values` decides.
- After a few words, after a sentence that ends in a colon, or on the next line, it must be long too.
  A password need not be, if it comes straight after its name.

Machine-learning logs are full of tokens and keys that are no secret, and tracebacks quote `token=token`.
"""

import re
from collections.abc import Iterator
from itertools import islice

from firstfault.core.text.regexes import lazy_regex
from firstfault.core.text.scanning import Scanner, Span
from firstfault.core.text.secrets.names import TRIGGERS, Secrecy, secrecy_of
from firstfault.core.text.secrets.values import NO_VALUE, looks_like_credential, looks_random

_SCANNER = Scanner(TRIGGERS)
# Most names are turned away by what follows them, which is cheap: `ms/token: 0.5`, `"key": "loss"`, a path.
_UNPROMISING = lazy_regex(
    rb"\w{0,60}+[\"']? ?[=:] {0,32}(?:\d{1,9}\.\d{1,20}(?:m?s)?[\s,|)}]|\*{3}\n)"
    rb"|(?<=\"key)\": \"[a-z_]{0,31}\"|[\w.-]{0,60}+/"
)

_LOOK_BACK = 160
_JUDGED_BYTES = 128
_FAR_BYTES = 16  # the least that a value has, to count at a distance
_FAR_REACH = 1024
_WORDS_BETWEEN = 4
_WORDS_OF_A_LOGIN = 24

_ESCAPE = rb"%(?!2[BF]|3D(?!\w))[0-9A-F]{2}|\\[nt]|&[a-z]{2,4};"  # punctuation in URLs, JSON and XML
_NAME = lazy_regex(_ESCAPE + rb"|((?:[\w-]|\.(?=\w)){1,128}+)")
_NAME_BACKWARDS = lazy_regex(rb"[\w.%\\-]{0,100}")
_LAST_WORD_BACKWARDS = lazy_regex(rb"[^\w*)}]*+[\w.-]*+")
_WORD = lazy_regex(
    _ESCAPE + rb"|(\*{3}|(?:[\w+/~-]|%2[BF])(?:[\w+/~-]|\.(?=\w)|%2[BF]|://)*+"
    rb"(?:(?:=|%3D){1,2}+(?![\w\"']))?)"  # base64's padding
)
_TIE = lazy_regex(
    rb"(?P<closing>\\?[\"']\]?|)(?:: [\w\[\]| ]{1,32}(?= = ))?"  # perhaps with a type
    rb"(?P<sign>[ \t]{0,160}+(?:\.{2,160}+)?(?:=>|:=|\xe2\x94\x82|[=:>,]|(?<= )value=)?)"
    rb"(?P<space>[ \t]{0,160}+)(?:b?(?P<quote>\$'|\\\"|[\"']))?"
)
_STAMP_ONLY = lazy_regex(rb"(?:\S{0,20}\d:\d\d\S{0,20} )?\s*")
_TRACED = lazy_regex(rb"(?:^|\s)(?:\++|export|declare -x) ")
_LONG_WORD = lazy_regex(rb"[\w+/~.%%-]{%d}" % _FAR_BYTES)
_MARGIN = lazy_regex(rb"[\d.TZ-]{1,16}|\w|value|(?:rank|default)\d+")
_NEXT_IN_PROSE = lazy_regex(rb"(?: is)? [\"']?([^\s\"'=/:]{8,128}+)(?![^\s\"'])")  # no setting, path or test
_REST_OF_SENTENCE = lazy_regex(rb"(?: [^\s:=]{1,32}+){1,16}+: ")
_WITH_PARTS = lazy_regex(rb"(?i)[\w.]{0,64}login[\s'(]|[\w.-]{0,64}cookie[\"']?[:=]")
_KIND_OF_KEY = lazy_regex(rb"(?i)\b(?:api|access|license) $")
_NO_FOLDER = lazy_regex(rb"(?i)pwd[\"']? ?[=:] ?+[\"']?+(?![/~.\\\s]|[a-z]:)")
# After these, random text is no secret.
PUBLIC_WORD = lazy_regex(
    rb"(?i:(?:\b|_)(?:commit|checkout|sha\d*|rev|revision|ref|md5|hash|digest|checksum|id))\b|I[Dd]$"
)

_BARE = lazy_regex(rb"[^\s\"']*+")
_LISTED = lazy_regex(rb"(?:(?!</|\\n)[^\s\"'&,;)}])*+")
_LISTED_PASSWORD = lazy_regex(rb"(?:(?!</|\\n)[^\s\"',;)}])*+")
_BEFORE_HOST = lazy_regex(rb"[^\s\"'@]*+")
_REST_OF_LINE = lazy_regex(rb"[^\r]*+")
_QUOTED = {
    b"'": lazy_regex(rb"(?:'\\''|\\'(?=\w)|[^'\r])*+"),
    b"$'": lazy_regex(rb"(?:\\.|[^'\r])*+"),
    b'"': lazy_regex(rb'(?:\\.|[^"\r])*+'),
    b'\\"': lazy_regex(rb'(?:(?!\\")[^\r])*+'),
}


def named_values(line: bytes) -> Iterator[Span]:
    masked_to = 0
    for name, secrecy in secret_names(line):
        if name.start() >= masked_to:
            tied = _tied_value(line, name, secrecy) or _password_in_prose(line, name, secrecy)
            for span in [tied] if tied else _later_values(line, name, secrecy):
                masked_to = span[1]
                yield span


def secret_names(line: bytes) -> Iterator[tuple[re.Match[bytes], Secrecy]]:
    done = 0
    for place in name_places(line + b"\n"):
        start = place - len(_read(_NAME_BACKWARDS, line[max(done, place - _LOOK_BACK) : place][::-1]))
        while done < place and (name := _NAME.search(line, max(start, done))):
            done = name.end()
            if name[1] and (secrecy := _secrecy_in_place(line, name)):
                yield name, secrecy


def name_places(text: bytes) -> list[int]:
    """Cheaply find a place inside or just after each name that may be a secret's."""
    _, ends = _SCANNER.matches(text)
    return [end - 1 for end in sorted(ends) if not _UNPROMISING.match(text, end - 1)]


def words(line: bytes) -> Iterator[re.Match[bytes]]:
    return (word for word in _WORD.finditer(line) if word[1])


def awaited_secrecy(line: bytes) -> Secrecy:
    """That of a name which ends the line, as in YAML, a wrapped box or a list with one item a line."""
    end = _read(_LAST_WORD_BACKWARDS, line[-2 * _LOOK_BACK :][::-1])[::-1]
    for name, secrecy in secret_names(end):
        rest = end[name.end() :]
        is_prose = name[0].isalpha() and name[0].islower() and not re.match(rb"[\"']? *[:=>]", rest)
        if not (is_prose or name[0].endswith(b"-")):
            return secrecy
    return Secrecy.NONE


def awaited_value(line: bytes, secrecy: Secrecy) -> Iterator[Span]:
    """It comes first on its line, but for a timestamp, a margin or `value:`."""
    word = next((word for word in words(line) if not _MARGIN.fullmatch(word[0])), None)
    if word and looks_like_credential(word[0], secrecy):
        stands_alone = re.match(rb"[\"'](?!:)|[^\w:=(]*$", line[word.end() :])
        if stands_alone or _is_far_value(word[0], secrecy):
            yield word.span()


def _secrecy_in_place(line: bytes, name: re.Match[bytes]) -> Secrecy:
    """Two names say too little by themselves: the `key` of "API key", and a `pwd` that is no folder."""
    text = name[1].decode()
    if text.lower() == "key" and (kind := _KIND_OF_KEY.search(line, max(0, name.start() - 9), name.start())):
        text = kind[0].decode() + text
    return Secrecy.PASSWORD if _NO_FOLDER.match(line, name.start()) else secrecy_of(text)


def _tied_value(line: bytes, name: re.Match[bytes], secrecy: Secrecy) -> Span | None:
    if not (tie := _TIE.match(line, name.end())) or tie.end() == name.end():
        return None
    before, sign, quote = line[max(0, name.start() - _LOOK_BACK) : name.start()], tie["sign"], tie["quote"]
    is_flag, is_upper, is_password = name[0].startswith(b"--"), name[0].isupper(), secrecy == Secrecy.PASSWORD
    is_empty = sign == b"=" and tie["space"]
    is_prose = not is_flag and (not sign.strip() or (sign.endswith(b",") and not tie["closing"]))
    closes_a_string = quote and before.endswith(quote) and not tie["closing"]
    if is_empty or is_prose or closes_a_string:
        return None
    is_traced, in_query = bool(_TRACED.search(before)), before.endswith((b"?", b"&"))
    is_dumped = (is_upper or is_password) and bool(_STAMP_ONLY.fullmatch(before))
    in_shell = sign == b"=" and (is_upper or is_flag or is_traced)
    is_argument = is_flag and is_password and (is_traced or bool(quote))

    if quote:
        extent = _QUOTED[quote]
    elif before.endswith(b"://"):
        extent = _BEFORE_HOST  # https://x-access-token:VALUE@host/repo
    elif in_shell and before.endswith((b"'", b'"')):
        extent = _QUOTED[before[-1:]]  # -e 'NAME=two words'
    elif sign == b"=" and is_password and is_dumped:
        extent = _REST_OF_LINE  # `env` quotes nothing, and a password may hold anything
    elif (in_shell or is_argument or is_dumped) and not in_query:
        extent = _BARE
    else:
        extent = _LISTED_PASSWORD if is_password and not in_query else _LISTED
    # Only its start is judged, so that a line of many harmless names takes linear time.
    ahead = _read(_REST_OF_LINE, line[tie.end() : tie.end() + _JUDGED_BYTES])
    value = _read(extent, ahead)
    if not value or NO_VALUE.match(value) or (is_flag and sign != b"=" and value.startswith(b"-")):
        return None

    if quote:  # in `input("Your password: ")` it closes a string
        is_assigned = (is_upper or is_password) and sign != b"," and value[:1] not in b" ),;+"
    elif is_password and (before.endswith(b";") or sign == b">"):  # a connection string, or XML
        is_assigned = sign == b"=" or ahead[len(value) :].startswith(b"</")
    else:  # `NAME: value`, but not `NAME: unbound variable` or `NAME = load()`
        is_last_word = value == ahead.rstrip() and not re.search(rb"[(\[]", value)
        is_assigned = is_last_word and (is_upper or (is_dumped and (sign == b":" or b".." in sign)))
    is_assigned = is_assigned or in_shell or in_query or is_argument
    if (is_assigned and secrecy >= Secrecy.SURE) or looks_like_credential(value, secrecy):
        return tie.end(), tie.end() + len(_read(extent, line, tie.end()))
    return None


def _password_in_prose(line: bytes, name: re.Match[bytes], secrecy: Secrecy) -> Span | None:
    found = _NEXT_IN_PROSE.match(line, name.end()) if secrecy == Secrecy.PASSWORD else None
    return found.span(1) if found and looks_like_credential(found[1], secrecy) else None


def _later_values(line: bytes, name: re.Match[bytes], secrecy: Secrecy) -> Iterator[Span]:
    """Read on over plain words, until something else is being named. A login or a cookie has many parts."""
    if not _LONG_WORD.search(line, name.end(), name.end() + _FAR_REACH):
        return
    has_parts = bool(_WITH_PARTS.match(line, name.start()))
    signs, position = 0, name.end()
    sentence = _REST_OF_SENTENCE.match(line, position)
    if sentence and not (has_parts or PUBLIC_WORD.search(sentence[0]) or _LONG_WORD.search(sentence[0])):
        signs, position = 1, sentence.end()
    # Bounded, or each name inside one endless word would read the rest of it.
    ahead = (word for word in _WORD.finditer(line, position, position + 2 * _FAR_REACH) if word[1])
    for word in islice(ahead, _WORDS_OF_A_LOGIN if has_parts else _WORDS_BETWEEN + 1):
        signs += bool(re.search(rb"[=:]", line[position : word.start()]))
        position = word.end()
        names_another = signs > 1 or line.startswith(b"=", position)
        if word[0].lower() in (b"value", b"default"):
            signs = 0
        elif PUBLIC_WORD.search(word[0][:_FAR_BYTES]) or (names_another and not has_parts):
            return
        elif _is_far_value(word[0], secrecy):
            yield word.start(), word.start() + len(_read(_WORD, line, word.start()))
        if not (has_parts or word[0].lstrip(b"/").isalpha()):  # with a slash, it closes a tag
            return


def _is_far_value(word: bytes, secrecy: Secrecy) -> bool:
    return len(word) >= _FAR_BYTES and looks_random(word) and looks_like_credential(word, secrecy)


def _read(extent: re.Pattern[bytes], text: bytes, start: int = 0) -> bytes:
    found = extent.match(text, start)
    return found[0] if found else b""
