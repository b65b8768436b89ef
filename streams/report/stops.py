"""The processor that lists the running trainings which `run --stop-on diverged` may end."""

from collections.abc import Iterator

from msgspec import Struct, field

from firstfault.core.events.blame import is_blamed
from firstfault.core.events.pull_requests import PullRequestCommented
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.stops import DIVERGENCES, Divergences, divergences_key
from firstfault.core.text.decoding import shorten
from firstfault.core.times import DAY
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.history.job_results import MEMORY
from firstfault.streams.report.commands.parser import FullRunCommand, parse_command

# By then a stray line, another rank's losses or other step numbers have been recognised as such.
SURE_MISMATCHES = 10
MAX_STREAMS = 100


class StoredDivergences(Struct):
    row: Divergences = field(default_factory=Divergences)
    version: int = 0


class DivergedTrainings(Processor[StoredDivergences, Verdict | PullRequestCommented]):
    name = "diverged-trainings"
    emits = (TableUpdate,)

    def keys(self, message: Verdict | PullRequestCommented) -> list[str]:
        if isinstance(message, Verdict):
            run = message.job.run
            # To rerun a job is to ask for the whole series too.
            is_first = run.attempt == 1 and message.result == "running"
            has_news = is_first and message.loss_checks and not is_blamed(message)
            return [divergences_key(run.repo, run.id, run.pr)] if has_news else []
        asks = message.insider and any(isinstance(parse_command(c), FullRunCommand) for c in message.commands)
        return [divergences_key(message.repo, "", message.pr)] if asks else []

    def handle(
        self, state: StoredDivergences | None, message: Verdict | PullRequestCommented, context: Context
    ) -> Outcome[StoredDivergences]:
        known = state or StoredDivergences()
        if isinstance(message, PullRequestCommented) or known.row.full_run:
            row = Divergences(full_run=True)
        else:
            own = {stream.id for stream in message.streams}
            others = [(stream, why) for stream, why in known.row.streams.items() if stream not in own]
            row = Divergences(dict([*others, *_diverged(message)][-MAX_STREAMS:]))
        deadline = context.now + (MEMORY if row.full_run else DAY)
        if row == known.row:
            return Outcome(state, deadline=deadline if state else None)
        version = context.version(known.version)
        update = DIVERGENCES.update(context.key, row, version=version, at=context.now)
        return Outcome(StoredDivergences(row, version), [update], deadline)

    def on_deadline(
        self, state: StoredDivergences, tick: Tick, context: Context
    ) -> Outcome[StoredDivergences]:
        gone = DIVERGENCES.update(context.key, None, version=context.version(state.version), at=context.now)
        return Outcome(None, [gone])


def _diverged(verdict: Verdict) -> Iterator[tuple[str, str]]:
    sure = {f.stream: f.cause.en for f in verdict.findings if f.rule == LOSS_CHECK_RULE and f.certain}
    for check in verdict.loss_checks:
        is_lost = check.verdict == "diverged" and check.mismatched >= SURE_MISMATCHES
        # With every step printed, a stop would only spoil a series that could be approved.
        if is_lost and check.missing and not (check.final or verdict.partial) and check.stream in sure:
            yield check.stream, shorten(sure[check.stream], 300)
