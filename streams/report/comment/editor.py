"""The processor that keeps each pull request's one comment up to date."""

import math
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bounds import drop, size_of, trimmed
from firstfault.core.branches import default_branch
from firstfault.core.events.effects import CheckRun, Comment, Wanted
from firstfault.core.identity import Repo, short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.root import Settings
from firstfault.streams.history.pull_requests import merge_time
from firstfault.streams.report.change.asking import Explainable
from firstfault.streams.report.change.known import ShownChange
from firstfault.streams.report.comment.annotations import check_run
from firstfault.streams.report.comment.comment import comment_bodies
from firstfault.streams.report.comment.loss_attribution import attributed
from firstfault.streams.report.comment.pull_requests import KEEP_SECONDS, Refresh
from firstfault.streams.report.comment.replies import replies_to
from firstfault.streams.report.comment.shards import ShardSummed
from firstfault.streams.report.summary.summary import Summary, added, without_signatures
from firstfault.streams.report.summary.views import LIGHTER, worth_of

# For jobs that would be shown if others passed. Any more would only slow every edit.
MAX_SPARE_BYTES = 48 * 1024
MAX_SHOWN_BYTES = 350 * 1024
MAX_PARTS_BYTES = 650 * 1024
MAX_FINDINGS = 500


class CommentShown(Message, frozen=True, kw_only=True):
    """Follows the `Wanted` of the same version. GitHub has the text a moment later."""

    repo: Repo
    pr: int
    version: int
    at: float  # by the log's clock
    jobs: Summary
    model: str = ""  # the language model whose guess it shows


class Draft(Struct, omit_defaults=True):
    parts: dict[int, Summary] = {}  # by shard
    commented: bool = False
    digest: str = ""
    version: int = 0
    findings: list[str] = []  # the ids that it has shown, the latest last
    annotated: str = ""  # the last commit that was given annotations
    rendered: str = ""  # a digest of what the text was last made from


@dataclass(frozen=True)
class Editor(Processor[Draft, ShardSummed | Refresh]):
    settings: Settings
    name = "pull-request-comment"
    emits = (Wanted, CommentShown, Explainable)

    def keys(self, message: ShardSummed | Refresh) -> list[str]:
        return [message.pull_request]

    def handle(self, state: Draft | None, message: ShardSummed | Refresh, context: Context) -> Outcome[Draft]:
        state, emit = state or Draft(), []
        if isinstance(message, Refresh):
            whole = _fit(state)
            emit = self._wanted(state, whole, message, context) if message.edit else []
        elif message.summary == Summary():
            state.parts.pop(message.shard, None)
        else:
            state.parts[message.shard] = message.summary
        return Outcome(state, emit, context.now + KEEP_SECONDS)

    def _wanted(self, state: Draft, whole: Summary, cause: Refresh, context: Context) -> list[Message]:
        report, gate = cause.report, cause.gate
        runs = report.head_runs
        has_failed = whole.failing or whole.incomplete or bool(whole.reruns) or report.queue.failed
        is_open = runs.change is None or runs.change.state == "open"
        ids = dict.fromkeys(problem.finding.id for job in whole.shown for problem in job.problems)
        earlier = (old for old in state.findings or report.commands.findings if old not in ids)
        state.findings = [*earlier, *ids][-MAX_FINDINGS:]
        typed = report.commands.current(runs.head, runs.state_at(math.inf))
        replies = replies_to(typed, state.findings, gate)
        # Imported jobs alone start a comment only where people still have to act on the gate.
        starts = (has_failed or gate.needs_telling) if report.heard_live else (gate.needs_telling and is_open)
        state.commented |= starts or report.commented or bool(replies or report.culprit)
        # A pull request that never failed gets no comment. Once its jobs are over, though, an edit
        # goes out all the same, in case a red comment has outlived this state.
        if not state.commented and (not whole.results or whole.running):
            return []
        whole.incomplete |= bool(runs.overflowed) and runs.overflowed == runs.head
        default = default_branch(cause.repo, self.settings.precision, context.tables)
        merged_at = runs.merged_at or merge_time(runs.change)
        jobs = (attributed(job, context.tables, cause.repo, default, merged_at) for job in whole.shown)
        # No text shows versions, or counts while a job runs. Without them, most verdicts change nothing.
        whole.shown = [replace(job, version=0) for job in jobs]
        whole.results = {"running": 1} if whole.running else whole.results
        languages = self.settings.report.languages
        change = report.change.bearing_on(runs.change, whole, languages if self.settings.model else ())
        is_explainable = is_open and state.commented and whole.failing
        asks: list[Message] = (
            [Explainable(diff=change.diff, jobs=whole)] if change.diff and is_explainable else []
        )
        facts = whole, runs.head or gate.head, languages, gate, replies, report.queue, change, report.culprit
        rendered = short_hash(msgspec.msgpack.encode(facts).hex(), state.commented)
        if rendered == state.rendered:
            return asks
        state.rendered, bodies = rendered, comment_bodies(*facts)
        digest = short_hash(bodies, state.commented)
        if digest == (state.digest or report.digest):
            return asks
        state.digest = digest
        state.version = context.version(max(state.version, report.version))
        comment = Comment(repo=cause.repo, pr=cause.pr, bodies=bodies, create=state.commented)
        shown = CommentShown(
            repo=cause.repo,
            pr=cause.pr,
            version=state.version,
            at=context.now,
            jobs=whole,
            model=change.model,
        )
        effects: list[Comment | CheckRun] = [comment, *self._check_runs(state, whole, cause, change)]
        return [*(Wanted(at=cause.at, effect=one, version=state.version) for one in effects), shown, *asks]

    def _check_runs(
        self, state: Draft, whole: Summary, cause: Refresh, change: ShownChange
    ) -> list[CheckRun]:
        github, head = self.settings.github, cause.report.head_runs.head
        if not (github and github.app_id and head and state.commented):
            return []
        check = check_run(cause.repo, head, whole, change.diff, self.settings.report.languages[0])
        if check.annotations:
            state.annotated = head
        return [check] if state.annotated == head else []


def _fit(draft: Draft) -> Summary:
    """Return the summary of the whole, and keep no more of each part than may yet be needed."""
    whole = added(list(draft.parts.values()))
    if size_of(draft.parts) <= MAX_SPARE_BYTES:
        return whole
    chosen = set(map(id, whole.shown))
    # Each part keeps one job, so that there is a cause to show for as long as any job fails.
    leads = {id(max(part.shown, key=worth_of)) for part in draft.parts.values() if part.shown}
    jobs = {(shard, n): job for shard, part in draft.parts.items() for n, job in enumerate(part.shown)}
    spare = {key: job for key, job in jobs.items() if id(job) not in chosen}
    kept = trimmed(spare, MAX_SPARE_BYTES, lambda job: job if id(job) in leads else None, *LIGHTER[:2])
    kept |= {key: job for key, job in jobs.items() if key not in spare}
    kept = trimmed(kept, MAX_SHOWN_BYTES, *LIGHTER, drop, worth=worth_of)
    parts = {
        shard: replace(part, shown=[kept[shard, n] for n in range(len(part.shown)) if (shard, n) in kept])
        for shard, part in draft.parts.items()
    }
    draft.parts = trimmed(parts, MAX_PARTS_BYTES, without_signatures, worth=lambda part: -len(part.places))
    return whole
