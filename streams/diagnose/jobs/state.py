"""What is known about one job, and how each piece of news adds to it. Repeated news adds nothing."""

from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from firstfault.core.events.covers import CommandQuarantined
from firstfault.core.events.jobs import (
    CommandFinished,
    CommandStarted,
    Heartbeat,
    JobEvent,
    JobFinished,
    JobReported,
)
from firstfault.core.identity import Job, Result, Run
from firstfault.core.messages import Origin
from firstfault.streams.diagnose.jobs.commands import Command
from firstfault.streams.diagnose.jobs.messages import StreamRead
from firstfault.streams.diagnose.jobs.reading import Reading

MAX_SHAPES = 4_000
MAX_UNREAD = 3

Described = TypeVar("Described", Job, Run)


class JobState(Struct, kw_only=True, omit_defaults=True):
    job: Job
    first_at: float
    last_at: float = 0.0
    origin: Origin = "live"
    heard_at: float = 0.0
    commands: dict[str, Command] = {}  # by their console's stream id
    readings: dict[str, Reading] = {}
    awaited: set[str] = set()  # streams that the agent has announced
    finished: tuple[Result, float] | None = None  # the runner's word, and when it gave it
    report: JobReported | None = None
    ci_run: Run | None = field(default=None, name="vouched_run")  # holds whole, even with no pull request
    abandoned: bool = False  # we stopped waiting after a long silence
    shapes: set[int] = set()
    version: int = 0
    digest: str = ""  # of the last verdict, to emit only what is new
    told_running: bool = False  # the last verdict said so, and no news waits for the next
    heard_live: bool = False
    overflowed: bool = False  # whole streams, commands or steps found no room


def apply_news(state: JobState, news: JobEvent | StreamRead, now: float, hang_after: float) -> None:
    state.heard_at, state.origin = now, news.origin
    state.heard_live |= news.origin == "live"
    state.abandoned &= news.at <= state.last_at
    state.first_at, state.last_at = min(state.first_at, news.at), max(state.last_at, news.at)
    _apply_identity(state, news)
    match news:
        case StreamRead():
            _apply_reading(state, news)
        case CommandStarted() | Heartbeat() | CommandFinished():
            _apply_command(state, news, now, hang_after)
        case CommandQuarantined() if news.trusted and news.stream.id in state.commands:
            state.commands[news.stream.id].quarantined = True
        case JobFinished():
            if state.finished is None or news.result != "unknown":
                state.finished = (news.result, news.at)
        case JobReported():
            _apply_report(state, news)


def _apply_identity(state: JobState, news: JobEvent | StreamRead) -> None:
    # The CI knows a job's display name; the agent may know only the key in the workflow's file.
    leads = isinstance(news, JobReported) and (news.trusted or not (state.report and state.report.trusted))
    leading, other = (news.job, state.job) if leads else (state.job, news.job)
    if isinstance(news, JobReported) and news.trusted and news.job.run.trigger:
        state.ci_run = news.job.run
    state.job = replace(_filled(leading, other), run=state.ci_run or _filled(leading.run, other.run))


def _filled(first: Described, second: Described) -> Described:
    if first == second:
        return first
    return replace(
        first, **{name: value for name, value in asdict(second).items() if not getattr(first, name)}
    )


def _apply_command(
    state: JobState, event: CommandStarted | Heartbeat | CommandFinished, now: float, hang_after: float
) -> None:
    if _is_trusted(state.readings.get(event.stream.id)) and not event.trusted:
        return
    new = Command(step=event.stream.step, started_at=event.at, heard_at=now, last_sign_at=event.at)
    command = state.commands.setdefault(event.stream.id, new)
    state.awaited.add(event.stream.id)
    command.started_at = min(command.started_at, event.at)
    command.heard_at = now
    command.lost &= event.at <= command.last_sign_at and not isinstance(event, CommandFinished)
    if isinstance(event, CommandFinished):
        command.finished_at, command.exit_code, command.cancelled = event.at, event.exit_code, event.cancelled
        command.paths = event.paths
        state.awaited.update(event.streams)
    elif isinstance(event, Heartbeat) and event.at >= command.last_sign_at:
        command.hung = event.quiet_for >= hang_after
    command.last_sign_at = max(command.last_sign_at, event.at)


def _apply_report(state: JobState, report: JobReported) -> None:
    """Accounts arrive in any order. A trusted one silences all others; among equals, the most final holds."""
    report = replace(report, unread=tuple(name[:80] for name in report.unread[:MAX_UNREAD]))
    known = state.report or report
    if report.trusted != known.trusted:
        state.report = report if report.trusted else known
        return
    finality = {"running": 0, "unknown": 1}
    best = max(report, known, key=lambda account: finality.get(account.result, 2))
    state.report = replace(best, streams=tuple(dict.fromkeys(known.streams + report.streams)))


def _apply_reading(state: JobState, news: StreamRead) -> None:
    """In any order, a runner's stream neither takes a trusted one's id nor stands beside the CI's log."""
    stream = news.reading.stream
    if not stream.trusted and _is_trusted(state.readings.get(stream.id)):
        return
    if stream.trusted and stream.kind != "console":
        state.commands.pop(stream.id, None)
    state.readings[stream.id] = _hashed_once(news.reading, state)
    logs = [reading.stream for reading in state.readings.values() if reading.stream.kind == "finished"]
    if any(log.trusted for log in logs):
        for log in logs:
            if not log.trusted:
                del state.readings[log.id]
    # Whoever teaches a line as harmless hides it in every later failure.
    if stream.id in state.readings and stream.trusted:
        state.shapes = set(sorted(state.shapes.union(news.shapes))[:MAX_SHAPES])


def _hashed_once(reading: Reading, state: JobState) -> Reading:
    """Every rank of a distributed test run prints the same failed tests."""
    tests = reading.all_failed
    others = (other for key, other in state.readings.items() if other.ended and key != reading.stream.id)
    if tests and any(other.all_failed == tests for other in others):
        return replace(reading, all_failed=replace(tests, hashes=b""))
    return reading


def _is_trusted(reading: Reading | None) -> bool:
    return reading is not None and reading.stream.trusted
