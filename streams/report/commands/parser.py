"""The one parser of what follows `/firstfault` in a comment."""

from functools import cache
from typing import NamedTuple, get_args

from firstfault.core.events.feedback import Correction
from firstfault.core.findings import Blame
from firstfault.streams.diagnose.rules.ruleset import builtin_file

VERBS = ("wrong", "accept", "override", "full-run")
_AROUND_A_WORD = "`'\"*[]<>()#,.:;，。：；"  # ids are copied out of Markdown, and typed into sentences


class AcceptCommand(NamedTuple):
    case: str  # perhaps with "on HARDWARE"

    def names(self, case: str, hardware: str) -> bool:
        return _plain(self.case) in (_plain(case), _plain(f"{case} on {hardware}"))


class OverrideCommand(NamedTuple):
    reason: str


class FullRunCommand:
    pass


class UnknownCommand(NamedTuple):
    verb: str


def parse_command(
    text: str,
) -> Correction | AcceptCommand | OverrideCommand | FullRunCommand | UnknownCommand:
    verb, rest = first_word(text)
    match verb:
        case "wrong":
            return _correction(rest)
        case "accept":
            return AcceptCommand(rest)
        case "override":
            return OverrideCommand(" ".join(rest.split()))
        case "full-run":
            return FullRunCommand()
    return UnknownCommand(verb)


def first_word(text: str) -> tuple[str, str]:
    """Split off the first word, in lower case and without the punctuation around it."""
    word, rest, *_ = (*text.split(maxsplit=1), "", "")
    return word.strip(_AROUND_A_WORD).lower(), rest


@cache
def categories() -> frozenset[str]:
    return frozenset(builtin_file("categories"))


def _correction(text: str) -> Correction:
    """Read `FINDING [category or blame] [note]`."""
    finding, rest = first_word(text)
    category = blame = ""
    while True:
        word, after = first_word(rest)
        word = word.replace("-", "_")
        if not category and word in categories():
            category = word
        elif not blame and word in get_args(Blame):
            blame = word
        else:
            return Correction(finding, category, blame, rest)
        rest = after


def _plain(name: str) -> str:
    """People copy a name out of the comment, with or without its quotes, and end a sentence with it."""
    return " ".join(name.translate(str.maketrans("", "", "`\"'“”")).casefold().split()).rstrip(".。")
