"""The processor that keeps each pull request's one comment up to date."""

from dataclasses import dataclass

from msgspec import Struct, field

from firstfault.core.events.base import Message
from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome
from firstfault.core.settings.root import Settings
from firstfault.streams.report.board import Board, post
from firstfault.streams.report.comment import comment_bodies
from firstfault.streams.report.movers import with_movers
from firstfault.streams.report.views import view_of

FORGET_SECONDS = 45 * 86400.0  # GitHub allows a rerun for 30 days


class Report(Struct, omit_defaults=True):
    board: Board = field(default_factory=Board)
    commented: bool = False
    digest: str = ""
    version: int = 0


@dataclass(frozen=True)
class PullRequests:
    settings: Settings
    name = "pull-request"
    state_type = Report

    def keys(self, message: Message) -> list[str]:
        if isinstance(message, Verdict) and message.job.run.pr is not None:
            return [f"{message.repo.key}/{message.job.run.pr}"]
        return []

    def handle(self, state: Report | None, message: Message, context: Context) -> Outcome[Report]:
        if not isinstance(message, Verdict) or message.job.run.pr is None:
            return Outcome(None)
        state = state or Report()
        post(state.board, message, view_of(message, self.settings.diagnosis.depends_on))
        wanted = self._wanted(state, message, message.job.run.pr, context) if message.origin == "live" else []
        return Outcome(state, wanted, context.now + FORGET_SECONDS)

    def _wanted(self, state: Report, cause: Verdict, pr: int, context: Context) -> list[Wanted]:
        default_branch = self.settings.precision.default_branch
        jobs = [with_movers(job, context.facts, cause.repo, default_branch) for job in state.board.jobs()]
        state.commented |= any(job.failing for job in jobs)
        # A pull request that never failed gets no comment. Once its jobs are over, though, an edit
        # goes out all the same, in case a red comment has outlived this state.
        if not state.commented and any(job.result == "running" for job in jobs):
            return []
        bodies = comment_bodies(jobs, state.board.head, self.settings.report.languages)
        digest = short_hash(bodies, state.commented)
        if digest == state.digest:
            return []
        state.digest, state.version = digest, max(state.version + 1, int(context.now * 1000))
        comment = Comment(repo=cause.repo, pr=pr, bodies=bodies, create=state.commented)
        return [Wanted(at=cause.at, effect=comment, version=state.version)]
