"""What a diagnosis says about one failure."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Language = Literal["en", "zh"]
Role = Literal["root_cause", "knock_on", "forgiven"]
Blame = Literal["this_change", "flaky", "broken_on_base", "infrastructure", "unknown"]
EXCUSES: frozenset[Blame] = frozenset({"flaky", "broken_on_base", "infrastructure"})

MAX_TEXT = 500  # characters of one quoted line
MAX_EXCERPT = 2_500  # characters of one quoted block
STOP_RULE = "stop."  # then the reason for which our agent stopped the command


class Words(Struct, frozen=True):
    """Plain text in both languages. Backticks mark code; nothing else is markup."""

    en: str
    zh: str

    def say(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en


def as_code(value: object) -> str:
    """Quote a value from a log or from CI for use inside `Words`."""
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"


def excerpt_window(excerpt: Sequence[str], text: str, count: int) -> tuple[int, range]:
    """Return where a finding's own line stands in its excerpt, and the `count` places around it."""
    key = text.strip()[:80]
    at = max((n for n, line in enumerate(excerpt) if key and key in line), default=0)
    start = max(0, min(at - count // 2, len(excerpt) - count))
    return at, range(start, min(len(excerpt), start + count))


class Evidence(Struct, frozen=True, omit_defaults=True):
    """One reason for a finding's blame."""

    kind: str  # for programs; docs/reference/api.md lists them
    says: Words
    url: str = ""  # of the job that shows it


class SourcePlace(Struct, frozen=True, array_like=True):
    """A frame of a stack, or the place of a diagnostic."""

    file: str  # with forward slashes; from the repository's root, where the log shows which folder that is
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Diagnostic(Struct, frozen=True, array_like=True):
    """One message of a compiler, a linter or a type checker."""

    place: SourcePlace
    text: str


class Finding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    category: str  # a built-in one or a team's own
    signature: str  # equal for the same failure in another run
    generic: bool = False  # the signature would fit unrelated failures too
    transient: bool = False
    role: Role = "root_cause"
    caused_by: str | None = None  # a step's name
    blame: Blame = "unknown"
    evidence: tuple[Evidence, ...] = ()  # strongest first; empty until the finding has been blamed
    id: str = ""  # set when the finding joins a verdict

    stream: str
    step: str | None = None
    rank: int | None = None
    other_ranks: tuple[int, ...] = ()  # they printed the same error
    line: int
    text: str
    lines: tuple[int, int]
    excerpt: tuple[str, ...] = ()  # the block's text, shortened to MAX_EXCERPT
    step_line: int | None = None  # `line`, counted from the start of its step

    cause: Words
    advice: Words
    own_code: tuple[SourcePlace, ...] = ()  # innermost first, and never in a library
    diagnostics: tuple[Diagnostic, ...] = ()  # the first of its step's that blame has not excused
    reproduce: str = ""  # one command, quoted for a POSIX shell
    rule: str = ""  # empty where no rule knew the error
    guess: str = ""  # a category that no rule gives. In a verdict, `category` is this unless it is empty
    score: float = 0.0
    certain: bool = False  # sure enough to show before its step has failed
    why: tuple[str, ...] = ()  # for `analyze --explain`

    @property
    def is_stop(self) -> bool:
        return self.rule.startswith(STOP_RULE)

    @property
    def sure_category(self) -> str:
        """What the rules say. A guess must neither excuse a failure nor silence it."""
        if not self.guess:
            return self.category
        return "exception" if self.rule.startswith("exception.") else "unknown"
