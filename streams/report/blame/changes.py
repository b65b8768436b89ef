"""The processors that join a pull request's failures with its author, its files and its merge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.bounds import size_of, trimmed
from firstfault.core.events.blame import is_blamed
from firstfault.core.events.covers import CommandDiagnosed
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.streams.history.failures import failures_of, has_faults
from firstfault.streams.history.job_results import MEMORY, Change, JobResult, result_of
from firstfault.streams.history.merges import earlier_merges, merge_removals, merge_update
from firstfault.streams.history.pull_requests import KEEP_PULL_REQUEST, merge_time, next_state
from firstfault.streams.report.blame import paths as files
from firstfault.streams.report.blame.messages import BlameMessage, CommandDescribed, Described

MAX_PATH_BYTES = 600 * 1024
MAX_FILES = 400  # for each failure
MAX_FAILURES_BYTES = 600 * 1024
SHARDS = 32  # part of the stored keys

News = Verdict | PullRequestChanged | CommandDiagnosed


class FailedJob(Struct, array_like=True):
    job: JobResult = field(name="trial")
    mentions: dict[str, tuple[str, ...]]  # by failure: the files that it names
    tests: dict[str, tuple[str, ...]] = {}


class PullRequest(Struct, omit_defaults=True):
    change: PullRequestChanged | None = field(default=None, name="account")
    merged_at: float | None = None  # only in a state from 0.1.0, whose `change` may have a later time
    # Only in a state from 0.1.0, until they move to their shards.
    failed_jobs: dict[str, FailedJob] = field(default_factory=dict, name="failures")
    shards: set[int] = set()  # those that have had a failure


class FailedJobs(Struct):
    failed_jobs: dict[str, FailedJob] = field(default_factory=dict, name="failures")  # oldest first


class ForShard(BlameMessage, frozen=True, kw_only=True):
    key: str
    pull_request: PullRequest
    new: FailedJob | None = None  # None: the pull request has changed


@dataclass(frozen=True)
class Changes(Processor[PullRequest, News]):
    precision: PrecisionSettings
    name = "blame-change"
    emits = (ForShard, CommandDescribed, TableUpdate)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, PullRequestChanged):
            return [f"{message.repo.key}/{message.pr}"]
        if isinstance(message, CommandDiagnosed):
            run = message.verdict.job.run
            return [f"{message.repo.key}/{run.queued.pr if run.queued else run.pr}"]
        if is_pull_request_failure(message) and not is_blamed(message):
            return [f"{message.repo.key}/{message.job.run.pr}"]
        return []

    def handle(self, state: PullRequest | None, message: News, context: Context) -> Outcome[PullRequest]:
        if isinstance(message, CommandDiagnosed):
            described = CommandDescribed(command=message, change=state.change if state else None)
            return Outcome(state, [described], context.now + KEEP_PULL_REQUEST)
        state = state or PullRequest()
        emit: list[Message] = []
        note = partial(ForShard, repo=message.repo, at=message.at, origin=message.origin, pull_request=state)
        new, state.failed_jobs = list(state.failed_jobs.values()), {}
        if isinstance(message, Verdict):
            new.append(_failed_job(message, result_of(message, self.precision, context.tables)))
        else:
            change = next_state(state.change, message)
            # Only some of its paths would make a change look more harmless than it is.
            state.change = change if size_of(change.paths) <= MAX_PATH_BYTES else replace(change, paths=None)
            emit += [note(key=f"{context.key}/{shard}") for shard in sorted(state.shards)]
            if change.state == "merged":
                emit.append(merge_update(state.change, context))
        for failed in new:
            state.shards.add(shard := int(failed.job.id, 16) % SHARDS)
            emit.append(note(key=f"{context.key}/{shard}", new=failed))
        return Outcome(state, emit, context.now + KEEP_PULL_REQUEST)

    def on_deadline(self, state: PullRequest, tick: Tick, context: Context) -> Outcome[PullRequest]:
        return Outcome(None, [] if merge_time(state.change) is None else merge_removals(context.key, context))


class FailureShards(Processor[FailedJobs, ForShard]):
    """Each holds some of a pull request's failed jobs, so that each costs the same however many there are."""

    name = "blame-failures"
    emits = (Described,)

    def keys(self, message: ForShard) -> list[str]:
        return [message.key]

    def handle(self, state: FailedJobs | None, message: ForShard, context: Context) -> Outcome[FailedJobs]:
        state = state or FailedJobs()
        if new := message.new:
            known = state.failed_jobs.get(new.job.id)
            changed = [known if known and known.job.version >= new.job.version else new]
            state.failed_jobs[new.job.id] = changed[0]
            _describe(changed, message.pull_request, context)
        else:
            changed = _describe(list(state.failed_jobs.values()), message.pull_request, context)
        state.failed_jobs = trimmed(state.failed_jobs, MAX_FAILURES_BYTES)
        emit = [
            Described(repo=message.repo, at=message.at, origin=message.origin, job=failed.job)
            for failed in changed
        ]
        return Outcome(state, emit, context.now + MEMORY)


def is_pull_request_failure(verdict: Verdict) -> bool:
    return verdict.job.run.pr is not None and has_faults(verdict)


def _failed_job(verdict: Verdict, job: JobResult) -> FailedJob:
    failed = FailedJob(job, {})
    for failure, finding, members in failures_of(verdict):
        named: Iterable[str] = ()
        if finding:
            named = files.files_in([finding.text, finding.cause.en, *reversed(finding.excerpt)])
        elif members[0].kind == "test":
            named = (file for test in members for file in files.files_in(test.files))
            # One test speaks for its file or class.
            tests = {files.subjects_of(test.subject): test.subject[:300] for test in members}
            failed.tests[failure.key] = tuple(tests.values())[:MAX_FILES]
        else:
            named = (diagnostic.subject for diagnostic in members if diagnostic.subject)
        known = failed.mentions.get(failure.key, ())
        failed.mentions[failure.key] = tuple(dict.fromkeys([*known, *named]))[:MAX_FILES]
    return failed


def _describe(failed_jobs: Sequence[FailedJob], state: PullRequest, context: Context) -> list[FailedJob]:
    """Bring the failures up to date with the pull request. Return those that changed."""
    change = state.change
    if change is None or not failed_jobs:
        return []
    paths = change.paths or ()
    merged_before = earlier_merges(change, context.tables)
    harmless = None if change.paths is None else files.could_not_matter(paths)
    changed = []
    for failed in failed_jobs:
        job = failed.job
        is_head = bool(job.sha) and change.head.startswith(job.sha)
        if job.change and job.change.harmless is not None and not is_head:
            continue  # a later push's files say nothing about this commit
        failed.job = replace(
            job,
            base=change.base or job.base,
            change=Change(
                author=change.author.lower(),
                harmless=harmless,
                merged_at=(state.merged_at or merge_time(change)) if is_head else None,
                merged_before=merged_before,
            ),
            failures=tuple(replace(m, touched=_touched(failed, m.key, paths)) for m in job.failures),
        )
        if failed.job != job:
            changed.append(failed)
    return changed


def _touched(failed: FailedJob, key: str, paths: Sequence[str]) -> str:
    tested = files.tested_by(failed.tests.get(key, ()), paths)
    return (files.named_in(failed.mentions[key], paths) or tested)[-200:]
