"""The processor that follows one job, notices its silences and emits its verdicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from firstfault.core.branches import is_probe
from firstfault.core.events.bisection import ProbeDiagnosed
from firstfault.core.events.blame import VERSION_STEP
from firstfault.core.events.covers import CommandDiagnosed, CoverAsked
from firstfault.core.events.jobs import CommandFinished, Heartbeat
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import JobPassed, Verdict
from firstfault.core.identity import Job, short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.streams.diagnose.jobs.kpis import KpiMeter, bound_kpis
from firstfault.streams.diagnose.jobs.messages import REMEMBER_SECONDS, ForJob, StreamRead
from firstfault.streams.diagnose.jobs.quarantine import command_alone
from firstfault.streams.diagnose.jobs.state import JobState, apply_news
from firstfault.streams.diagnose.jobs.trimming import trim
from firstfault.streams.diagnose.jobs.verdict import verdict_of
from firstfault.streams.diagnose.jobs.versions import with_versions

FOLLOW_SECONDS = 1.0


@dataclass(frozen=True)
class Jobs(Processor[JobState, ForJob]):
    settings: DiagnosisSettings
    meter: KpiMeter
    name = "job"
    emits = (Verdict, JobPassed, CommandDiagnosed, ProbeDiagnosed)

    def keys(self, message: ForJob) -> list[str]:
        return [message.job_key]

    def handle(self, state: JobState | None, message: ForJob, context: Context) -> Outcome[JobState]:
        news = message.news
        if isinstance(news, CoverAsked):
            return self._asked(state, news, context)
        claimed = state.job if state else None
        state = state or JobState(job=news.job, first_at=news.at)
        before = _standing(state, news)
        more_follows = _more_follows(state, news)
        apply_news(state, news, context.now, self.settings.hang_after)
        if before and before == _standing(state, news):
            return Outcome(state, deadline=self._deadline(state))
        bound_kpis(state.readings)
        trim(state)
        if more_follows:  # one verdict does for both, and the deadline gives it if nothing comes
            state.told_running = False
            return Outcome(state, deadline=context.now + FOLLOW_SECONDS)
        return self._judged(state, claimed, news.at, context)

    def on_deadline(self, state: JobState, tick: Tick, context: Context) -> Outcome[JobState]:
        if state.abandoned and context.now >= state.heard_at + REMEMBER_SECONDS:
            return Outcome(None)
        self._notice_silence(state, tick.since, context.now)
        trim(state)
        return self._judged(state, state.job, context.now, context)

    def _asked(self, state: JobState | None, asked: CoverAsked, context: Context) -> Outcome[JobState]:
        """A question changes nothing."""
        alone = command_alone(state or JobState(job=asked.job, first_at=asked.at), asked.stream.id)
        diagnosed = CommandDiagnosed(
            at=asked.at,
            repo=asked.job.run.repo,
            stream=asked.stream.id,
            exit_code=next((command.exit_code for command in alone.commands.values()), None),
            verdict=verdict_of(alone, context.key, self.settings),
        )
        return Outcome(state, [diagnosed], self._deadline(state) if state else None)

    def _judged(self, state: JobState, claimed: Job | None, at: float, context: Context) -> Outcome[JobState]:
        verdict = verdict_of(state, context.key, self.settings)
        state.told_running = verdict.result == "running"
        emit: list[Message] = []
        for said in (*_withdrawal(verdict, claimed), verdict):
            if _is_news(state, said, context):
                versioned = replace(said, at=at, origin=state.origin, version=state.version * VERSION_STEP)
                measured = self.meter.measured(versioned, state.readings, context.tables)
                emit += _published(
                    with_versions(measured, state.readings, self.meter.precision, context.tables)
                )
        return Outcome(state, [*emit, *_passed(state, verdict, at)], self._deadline(state))

    def _notice_silence(self, state: JobState, listening_since: float, now: float) -> None:
        """Only silence that we were there to hear counts."""
        for command in state.commands.values():
            if command.result == "running":
                command.heard_at = max(command.heard_at, listening_since)
                command.lost = now >= command.heard_at + self.settings.runner_lost_after
                if command.lost and state.heard_live:
                    state.origin = "live"  # it is news, even if the last event was a replay
        state.heard_at = max(state.heard_at, listening_since)
        state.abandoned |= now >= state.heard_at + self._max_wait(state)

    def _max_wait(self, state: JobState) -> float:
        """The CI will say when a job that it knows to be running is over, however long that takes."""
        if state.report and state.report.result == "running":
            return REMEMBER_SECONDS
        return self.settings.finish_after

    def _deadline(self, state: JobState) -> float:
        running = [command for command in state.commands.values() if command.result == "running"]
        if running:
            return min(command.heard_at for command in running) + self.settings.runner_lost_after
        return state.heard_at + (REMEMBER_SECONDS if state.abandoned else self._max_wait(state))


def _more_follows(state: JobState, news: Message) -> bool:
    """A command's last reading follows its exit. The job's end follows a pass that was the whole job."""
    if isinstance(news, StreamRead) and (command := state.commands.get(news.reading.stream.id)):
        return command.step is None and command.result == "success" and not (state.finished or state.report)
    return isinstance(news, CommandFinished) and news.stream.id in state.awaited


def _standing(state: JobState, news: Message) -> tuple[object, ...] | None:
    """All that a heartbeat can change in a running job's verdict."""
    if not (
        isinstance(news, Heartbeat) and state.told_running and (command := state.commands.get(news.stream.id))
    ):
        return None
    return state.job, state.first_at, state.abandoned, command.started_at, command.hung, command.lost


def _published(verdict: Verdict) -> Iterator[Message]:
    if not is_probe(verdict.job.run):
        yield verdict
    elif verdict.settled:
        yield ProbeDiagnosed(at=verdict.at, origin=verdict.origin, repo=verdict.repo, verdict=verdict)


def _withdrawal(verdict: Verdict, claimed: Job | None) -> Iterator[Verdict]:
    """The last word to a pull request that a runner named wrongly: the job did not run for it."""
    if claimed and claimed.run.pr not in (None, verdict.job.run.pr):
        yield Verdict(
            at=0.0,
            version=0,
            repo=verdict.repo,
            job_key=verdict.job_key,
            job=claimed,
            result="skip",
            started_at=verdict.started_at,
        )


def _is_news(state: JobState, verdict: Verdict, context: Context) -> bool:
    """If it is, the state moves on to its next version."""
    # A running job's line counts grow all the time, and are no news by themselves.
    streams = verdict.streams if verdict.settled else tuple(replace(s, lines=0) for s in verdict.streams)
    digest = short_hash(msgspec.msgpack.encode(replace(verdict, streams=streams)))
    if digest == state.digest:
        return False
    # Versions follow the log's clock, so they still rise after this state has expired.
    state.digest, state.version = digest, context.version(state.version)
    return True


def _passed(state: JobState, verdict: Verdict, at: float) -> Iterator[JobPassed]:
    """Hand over the alarming lines of a job that passed, once."""
    if verdict.settled and state.shapes:
        if verdict.result == "success":
            shapes = tuple(sorted(state.shapes))
            yield JobPassed(
                at=at,
                origin=state.origin,
                repo=verdict.repo,
                job_key=verdict.job_key,
                job=state.job,
                shapes=shapes,
            )
        state.shapes = set()
