"""Asking a language model how a pull request's change led to its failures. The answer decides nothing."""

from msgspec import Struct

from firstfault.core.diffs import Hunk
from firstfault.core.events.pull_requests import PullRequestEvent
from firstfault.core.findings import Language
from firstfault.core.identity import Repo


class AskModel(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="AskModel"):
    """An effect. It holds all that the model is shown."""

    repo: Repo
    pr: int
    head: str
    language: Language
    about: tuple[str, ...]  # a key for each failure
    failures: str
    hunks: tuple[Hunk, ...]
    number: int  # higher for a later question

    @property
    def destination(self) -> str:
        return f"model/{self.repo.key}/{self.pr}/{self.language}"


class ModelAnswered(PullRequestEvent, frozen=True, kw_only=True, tag="ModelAnswered"):
    """An answer that has passed the checks."""

    head: str
    language: Language
    about: tuple[str, ...]
    number: int  # the question's
    model: str
    text: str
