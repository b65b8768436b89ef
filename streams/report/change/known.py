"""What a pull request keeps of its change, and the part of that which bears on its present failures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from firstfault.core.events.explanations import ModelAnswered
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestDiff
from firstfault.core.findings import Language
from firstfault.streams.report.change.questions import open_failures
from firstfault.streams.report.summary.summary import Summary


class ShownChange(NamedTuple):
    diff: PullRequestDiff | None = None
    answers: Mapping[Language, ModelAnswered] = {}

    @property
    def model(self) -> str:
        return next((answer.model for answer in self.answers.values()), "")


NO_CHANGE = ShownChange()


class KnownChange(Struct, omit_defaults=True):
    diff: PullRequestDiff | None = None
    answers: dict[Language, ModelAnswered] = {}

    def add(self, news: PullRequestDiff | ModelAnswered) -> None:
        if isinstance(news, PullRequestDiff):
            known = self.diff or news
            self.diff = max(news, known, key=lambda diff: (diff.at, diff.head, diff.base))
        else:
            # After a crash a question may be answered twice. People may have voted on the first answer.
            first = self.answers.get(news.language, news)
            self.answers[news.language] = news if news.number > first.number else first

    def bearing_on(
        self, pull_request: PullRequestChanged | None, jobs: Summary, languages: Sequence[Language]
    ) -> ShownChange:
        """An answer goes once a failure that it is about has passed or been excused."""
        diff = self.diff
        if not (diff and pull_request and (diff.head, diff.base) == (pull_request.head, pull_request.base)):
            return NO_CHANGE
        answers = {
            language: answer
            for language, answer in self.answers.items()
            if language in languages
            and answer.head == diff.head
            and set(answer.about) <= open_failures(jobs).keys()
        }
        return ShownChange(diff, answers)
