"""The processor that follows a pull request's runs and commits, and has its comment brought up to date.

pull request -> index of its jobs -> shard of its jobs -> editor
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.bisection import CulpritConfirmed
from firstfault.core.events.explanations import ModelAnswered
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestCommented, PullRequestDiff
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Repo
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.gate import GateSettings, gates_by_repo
from firstfault.core.settings.root import Settings
from firstfault.core.times import DAY
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST
from firstfault.streams.report.blame.messages import Blamed
from firstfault.streams.report.blame.verdicts import newest_verdict
from firstfault.streams.report.change.known import KnownChange
from firstfault.streams.report.commands.recent import RecentCommands
from firstfault.streams.report.comment.head_runs import HeadRuns, Scope, apply_change, apply_verdict
from firstfault.streams.report.comment.queue import QueueReport, apply_job, apply_push, apply_ruling
from firstfault.streams.report.comment.shards import JobSeen, ScopeChanged, Seen, shard_of
from firstfault.streams.report.gate.queues import GroupRuled
from firstfault.streams.report.gate.reviews import is_named_in
from firstfault.streams.report.gate.view import NO_GATE, GateDecided, GateView
from firstfault.streams.report.summary.views import rerun_of, view_of, without_guesses

# The later processors' keys must last as long as this one, and hear from it at least this often.
RENEW_SECONDS = 7 * DAY
KEEP_SECONDS = KEEP_PULL_REQUEST + RENEW_SECONDS

News = (
    Verdict
    | PullRequestChanged
    | PullRequestDiff
    | PullRequestCommented
    | ModelAnswered
    | CulpritConfirmed
    | GateDecided
    | GroupRuled
)


class PullRequestReport(Struct, omit_defaults=True):
    head_runs: HeadRuns = field(default_factory=HeadRuns, name="board")
    heard_live: bool = False
    commands: RecentCommands = field(default_factory=RecentCommands, name="remarks")
    shards: set[int] = set()  # those that have had a job
    renewed_at: float = 0.0
    queue: QueueReport = field(default_factory=QueueReport)
    change: KnownChange = field(default_factory=KnownChange)
    culprit: CulpritConfirmed | None = None  # the latest
    # Where 0.1.0 left the comment. The editor goes on from there.
    commented: bool = False
    digest: str = ""
    version: int = 0


class Refresh(Message, frozen=True, kw_only=True):
    comes_last = True  # so that the editor has heard from every shard

    pull_request: str  # its key
    repo: Repo
    pr: int
    at: float
    report: PullRequestReport
    gate: GateView
    edit: bool


@dataclass(frozen=True)
class PullRequests(Processor[PullRequestReport, News | Blamed]):
    settings: Settings
    name = "pull-request"
    emits = (JobSeen, ScopeChanged, Refresh)

    @cached_property
    def gates(self) -> dict[str, GateSettings]:
        return gates_by_repo(self.settings.gates)

    def keys(self, message: News | Blamed) -> list[str]:
        if (news := _news(message)) and (pr := _number(news)) is not None:
            return [f"{news.repo.key}/{pr}"]
        return []

    def handle(
        self, state: PullRequestReport | None, message: News | Blamed, context: Context
    ) -> Outcome[PullRequestReport]:
        news = _news(message)
        assert news
        pr = _number(news) or 0
        state = state or PullRequestReport()
        before = state.head_runs.scope()
        seen = [Seen(job_key, view) for job_key, view in state.head_runs.views.items()]
        if isinstance(news, Verdict):
            state.heard_live |= news.origin == "live"
            depends_on, pages = self.settings.diagnosis.depends_on, self.settings.server.origin
            view = view_of(without_guesses(news), depends_on, pages)
            if news.job.run.queued:
                apply_job(state.queue, news, view)
            else:
                seen.append(Seen(news.job_key, view, rerun_of(news)))
                apply_verdict(state.head_runs, news)
        elif isinstance(news, GroupRuled):
            apply_ruling(state.queue, news)
        elif isinstance(news, PullRequestChanged):
            known = state.head_runs.change
            apply_change(state.head_runs, news)
            if known and known.head != state.head_runs.head:
                apply_push(state.queue, news.at)
        elif isinstance(news, PullRequestDiff | ModelAnswered):
            state.change.add(news)
        elif isinstance(news, CulpritConfirmed):
            state.culprit = news
        elif isinstance(news, PullRequestCommented):
            # An outsider gets no answer, since that would let anybody write in our comment.
            policy = self.gates.get(news.repo.key)
            is_answered = news.insider or (policy and is_named_in(policy, news.author))
            answered = news if is_answered else replace(news, commands=())
            state.commands.add(answered, state.head_runs.head, state.head_runs.state_at(news.at))
        # Where there is a gate, its decision follows all other news, and one edit shows both.
        complete = isinstance(news, GateDecided | GroupRuled) or news.repo.key not in self.gates
        refresh = Refresh(
            pull_request=context.key,
            repo=news.repo,
            pr=pr,
            at=news.at,
            report=state,
            gate=news.view if isinstance(news, GateDecided | GroupRuled) else NO_GATE,
            edit=complete and news.origin == "live" and not isinstance(news, PullRequestDiff),
        )
        return Outcome(
            state, [*_for_shards(state, before, seen, context), refresh], context.now + KEEP_PULL_REQUEST
        )


def _for_shards(
    state: PullRequestReport, before: Scope, seen: list[Seen], context: Context
) -> Iterator[Message]:
    key, scope, until = context.key, state.head_runs.scope(), context.now + KEEP_SECONDS
    # A further run changes nothing for the jobs of the others.
    known = [(run, sha) for run, sha in scope.runs.items() if run in before.runs]
    is_same = scope.head == before.head and known == list(before.runs.items())
    reruns, state.head_runs.reruns, state.head_runs.views = tuple(state.head_runs.reruns), [], {}
    state.shards.update(shard_of(rerun.name) for rerun in reruns)
    if not is_same or context.now >= state.renewed_at + RENEW_SECONDS:
        state.renewed_at, shards = context.now, tuple(sorted(state.shards))
        yield ScopeChanged(pull_request=key, scope=scope, keep_until=until, shards=shards, reruns=reruns)
    for job in seen:
        state.shards.add(shard_of(job.view.name))
        yield JobSeen(pull_request=key, scope=scope, keep_until=until, job=job)


def _news(message: News | Blamed) -> News | None:
    return newest_verdict(message) if isinstance(message, Verdict | Blamed) else message


def _number(news: News) -> int | None:
    if not isinstance(news, Verdict):
        return news.pr
    run = news.job.run
    return run.queued.pr if run.queued and news.ci_reported else run.pr
