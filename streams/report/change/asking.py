"""The processor that puts questions to the language model, as far as the budget allows."""

from dataclasses import dataclass
from itertools import islice

from msgspec import Struct

from firstfault.core.bounds import trimmed
from firstfault.core.events.effects import Wanted
from firstfault.core.events.explanations import AskModel
from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.findings import Language
from firstfault.core.identity import short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.model import ModelSettings
from firstfault.core.settings.names import covers
from firstfault.core.times import DAY
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST
from firstfault.streams.report.change.questions import MAX_FAILURES, material, open_failures
from firstfault.streams.report.summary.summary import Summary

MAX_ASKED_BYTES = 64 * 1024  # about 1,500 commits


class Explainable(Message, frozen=True, kw_only=True):
    """An open pull request has failures, and this is the diff of the commit that they are on."""

    diff: PullRequestDiff
    jobs: Summary


class ModelBudget(Struct, omit_defaults=True):
    day: int = 0  # in UTC
    spent: int = 0  # that day
    asked: dict[str, list[str]] = {}  # by commit, the latest last: a digest of each question
    version: int = 0


@dataclass(frozen=True)
class ModelBudgets(Processor[ModelBudget, Explainable]):
    model: ModelSettings | None
    languages: tuple[Language, ...]
    name = "model-budget"
    emits = (Wanted,)

    def keys(self, message: Explainable) -> list[str]:
        repo = message.diff.repo
        is_allowed = self.model and any(covers(pattern, repo) for pattern in self.model.repos)
        return [repo.key] if is_allowed else []

    def handle(
        self, state: ModelBudget | None, message: Explainable, context: Context
    ) -> Outcome[ModelBudget]:
        state = state or ModelBudget()
        if state.day < (today := int(context.now // DAY)):
            state.day, state.spent = today, 0
        return Outcome(state, self._ask(state, message, context), context.now + KEEP_PULL_REQUEST)

    def _ask(self, state: ModelBudget, message: Explainable, context: Context) -> list[Wanted]:
        assert self.model
        diff, failures = message.diff, dict(islice(open_failures(message.jobs).items(), MAX_FAILURES))
        commit, digest = short_hash(diff.pr, diff.head), short_hash(sorted(failures))
        asked = state.asked.get(commit, [])
        is_affordable = (
            len(asked) < self.model.questions_per_commit
            and state.spent + len(self.languages) <= self.model.questions_per_day
        )
        if not (failures and is_affordable) or digest in asked[-1:]:
            return []
        text, hunks = material(list(failures.values()), diff, self.model.max_input_characters)
        if not hunks:
            return []
        state.asked = trimmed(state.asked | {commit: [*asked, digest]}, MAX_ASKED_BYTES)
        state.spent += len(self.languages)
        state.version = context.version(state.version)
        questions = (
            AskModel(
                repo=diff.repo,
                pr=diff.pr,
                head=diff.head,
                language=language,
                about=tuple(failures),
                failures=text,
                hunks=hunks,
                number=state.version,
            )
            for language in self.languages
        )
        return [Wanted(at=context.now, effect=question, version=state.version) for question in questions]
