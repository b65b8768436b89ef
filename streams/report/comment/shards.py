"""Spreads a pull request's jobs over many keys, so that a verdict costs the same however many there are.

A job's attempts meet in the shard of its name. The CI may rename a job, so an index by the job's own key
remembers where each one was put.
"""

from functools import partial
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import drop, first_that_fit, trimmed
from firstfault.core.identity import short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.streams.report.comment.head_runs import Scope
from firstfault.streams.report.summary.attempts import Leg, not_replaced
from firstfault.streams.report.summary.summary import Summary, summarise
from firstfault.streams.report.summary.views import LIGHTER, JobView, RerunView, worth_of

SHARDS = 64  # part of the stored keys
INDEXES = 16  # likewise
MAX_VIEWS_BYTES = 400 * 1024
MAX_RERUNS_BYTES = 200 * 1024
MAX_INDEX_BYTES = 400 * 1024


class Routed(Message, frozen=True, kw_only=True):
    pull_request: str  # its key
    scope: Scope
    keep_until: float


class Seen(NamedTuple):
    key: str
    view: JobView
    rerun: RerunView | None = None


class JobSeen(Routed, frozen=True, kw_only=True):
    job: Seen


class ScopeChanged(Routed, frozen=True, kw_only=True):
    """It goes by way of an index too, so that it overtakes no job."""

    shards: tuple[int, ...]
    reruns: tuple[RerunView, ...]


class ShardChanged(Routed, frozen=True, kw_only=True):
    shard: int
    job_key: str = ""
    leaves: str = ""  # the `_likeness` that the job had
    joins: JobView | None = None
    reruns: tuple[RerunView, ...] = ()


class ShardSummed(Message, frozen=True, kw_only=True):
    pull_request: str
    shard: int
    summary: Summary


class IndexEntry(Struct, frozen=True, array_like=True):
    version: int
    run_id: str
    shard: int
    likeness: str


class Index(Struct):
    jobs: dict[str, IndexEntry] = {}  # by the hash of the job's key


class Shard(Struct, omit_defaults=True):
    views: dict[str, JobView] = {}  # by `_likeness`
    reruns: list[RerunView] = []
    overflowed: set[str] = set()  # runs with jobs that found no room


def shard_of(job_name: str) -> int:
    return int(short_hash(job_name), 16) % SHARDS


class JobIndexes(Processor[Index, JobSeen | ScopeChanged]):
    name = "pull-request-index"
    emits = (ShardChanged,)

    def keys(self, message: JobSeen | ScopeChanged) -> list[str]:
        index = crc32(message.job.key.encode()) % INDEXES if isinstance(message, JobSeen) else 0
        return [f"{message.pull_request}/{index}"]

    def handle(
        self, state: Index | None, message: JobSeen | ScopeChanged, context: Context
    ) -> Outcome[Index]:
        scope, until = message.scope, message.keep_until
        change = partial(ShardChanged, pull_request=message.pull_request, scope=scope, keep_until=until)
        if isinstance(message, ScopeChanged):
            own = {n: tuple(r for r in message.reruns if shard_of(r.name) == n) for n in message.shards}
            return Outcome(
                state, [change(shard=shard, reruns=reruns) for shard, reruns in own.items()], until
            )
        state, (job_key, view, rerun) = state or Index(), message.job
        job = short_hash(job_key)
        old = state.jobs.get(job)
        new = IndexEntry(view.version, view.run_id, shard_of(view.name), _likeness(view))
        if old and old.version >= new.version:
            return Outcome(state, deadline=until)
        state.jobs[job] = new
        if old and old.likeness == new.likeness and not view.may_be_shown:
            return Outcome(state, deadline=until)  # it is only counted, and counts as it did
        current = {key: entry for key, entry in state.jobs.items() if entry.run_id in scope.runs}
        state.jobs = trimmed(current, MAX_INDEX_BYTES)
        joined = change(shard=new.shard, job_key=job_key, joins=view, reruns=(rerun,) if rerun else ())
        if old and old.shard != new.shard:
            return Outcome(
                state, [change(shard=old.shard, job_key=job_key, leaves=old.likeness), joined], until
            )
        return Outcome(state, [replace(joined, leaves=old.likeness if old else "")], until)


class Shards(Processor[Shard, ShardChanged]):
    name = "pull-request-shard"
    emits = (ShardSummed,)

    def keys(self, message: ShardChanged) -> list[str]:
        return [f"{message.pull_request}/{message.shard}"]

    def handle(self, state: Shard | None, message: ShardChanged, context: Context) -> Outcome[Shard]:
        state, scope = state or Shard(), message.scope
        if (left := state.views.pop(message.leaves, None)) and left.copies > 1:
            state.views[message.leaves] = replace(left, copies=left.copies - 1)
        if view := message.joins:
            alike = state.views.get(likeness := _likeness(view))
            state.views[likeness] = replace(view, copies=alike.copies + 1) if alike else view
        # What a running rerun replaces is kept, since it counts again if that is cancelled.
        ended = {key: view for key, view in state.views.items() if view.result != "running"}
        kept = _latest(state.views, scope).keys() | _latest(ended, scope).keys()
        views = {key: view for key, view in state.views.items() if key in kept}
        state.views = trimmed(views, MAX_VIEWS_BYTES, *LIGHTER, drop, worth=worth_of)
        state.overflowed |= {views[key].run_id for key in views.keys() - state.views.keys()}
        state.overflowed &= set(scope.runs)
        state.reruns = first_that_fit(_last_reruns(state.reruns, message), MAX_RERUNS_BYTES)
        of_head = {run for run, sha in scope.runs.items() if sha == scope.head}
        summary = summarise(
            (view for view in _latest(state.views, scope).values() if view.run_id in of_head),
            [rerun for rerun in state.reruns if rerun.run_id in of_head],
        )
        summary.incomplete |= bool(state.overflowed & of_head)
        summed = ShardSummed(pull_request=message.pull_request, shard=message.shard, summary=summary)
        return Outcome(None if state == Shard() else state, [summed], message.keep_until)


def _likeness(view: JobView) -> str:
    """Equal for the legs of a matrix that share a name and count the same. One view stands for them all."""
    findings = (problem.finding for problem in view.problems)
    return short_hash(
        (view.run_id, view.attempt, view.workflow, view.name, view.ci_reported),
        (view.result, view.partial, view.unshown_fault, view.failed_test_count),
        [(f.signature, f.generic, f.step, f.role, f.caused_by, f.blame) for f in findings],
        (view.version, view.url, view.losses) if view.losses else view.unread,
    )


def _last_reruns(known: list[RerunView], news: ShardChanged) -> list[RerunView]:
    """Each job keeps only its last failed attempt. A newer verdict withdraws what the older one told."""
    reruns = [*(rerun for rerun in known if not news.job_key or rerun.job_key != news.job_key), *news.reruns]
    by_job = {(r.name, r.run_id): r for r in sorted(reruns, key=lambda r: (r.attempt, r.version))}
    return [by_job[name, run] for name, run in sorted(by_job) if run in news.scope.runs]


def _latest(views: dict[str, JobView], scope: Scope) -> dict[str, JobView]:
    """The latest wins, but a runner can claim any run or attempt."""
    order = {run: place for place, run in enumerate(scope.runs)}

    def as_leg(key: str) -> Leg:
        view = views[key]
        name = scope.runs[view.run_id], view.workflow, view.name
        precedence = view.ci_reported, order[view.run_id]
        return Leg(name, view.attempt, view.result, bool(view.losses), precedence, view.copies)

    return {key: views[key] for key in not_replaced((k for k in views if views[k].run_id in order), as_leg)}
