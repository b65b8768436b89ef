"""The processor that decides which sources describe the same job.

The agent, the CI and an importer each know a job by different things. They are matched by the CI's
job id, then by name, then by runner and overlapping time. What cannot be matched stays separate.
"""

from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.events.base import Message
from firstfault.core.events.jobs import JobEvent, JobReported, LogChunk, StreamEnded
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome
from firstfault.streams.jobs.messages import REMEMBER_SECONDS, ForJob, StreamRead

# Keeps the state small. Further jobs of the run are still diagnosed, but never joined.
MAX_SOURCES = 2_000
# The CI's times are whole seconds, so the last job on a runner can seem to touch the next.
CLOCK_SLACK = 2.0

News = JobEvent | StreamRead


class Source(Struct, array_like=True):
    """One way in which a job was named. Names are hashed, as only their equality matters."""

    job_key: str
    name: str
    id: str
    instance: str
    runner: str
    start: float
    end: float | None  # None while the CI says that it runs
    reported: bool


class Roster(Struct):
    sources: dict[str, Source] = {}


@dataclass(frozen=True)
class Rosters:
    name = "roster"
    state_type = Roster

    def keys(self, message: Message) -> list[str]:
        if isinstance(message, News) and not isinstance(message, LogChunk | StreamEnded):
            return [message.job.run.attempt_key]
        return []

    def handle(self, state: Roster | None, message: Message, context: Context) -> Outcome[Roster]:
        if not isinstance(message, News):
            return Outcome(None)
        state = state or Roster()
        job = message.job
        alias = short_hash(context.key, job.name, job.id, job.instance)
        source = state.sources.get(alias)
        if source is None:
            source = _describe(message, alias)
            if len(state.sources) < MAX_SOURCES:
                source.job_key = _match(source, list(state.sources.values())) or source.job_key
                state.sources[alias] = source
        _widen(source, message)
        return Outcome(state, [ForJob(job_key=source.job_key, news=message)], context.now + REMEMBER_SECONDS)


def _describe(news: News, alias: str) -> Source:
    job = news.job
    names = (
        short_hash(text, length=10) if text else "" for text in (job.name, job.id, job.instance, job.runner)
    )
    name, job_id, instance, runner = names
    # With an id, the key does not depend on which source came first.
    job_key = short_hash(job.run.attempt_key, job.id) if job.id else alias
    source = Source(job_key, name, job_id, instance, runner, news.at, news.at, reported=False)
    _widen(source, news)
    return source


def _widen(source: Source, news: News) -> None:
    if isinstance(news, JobReported):
        source.reported = True
        if news.started_at is not None:
            source.start, source.end = news.started_at, news.finished_at or source.end
            if news.result == "running" and source.end == news.at:
                source.end = None
    elif not source.reported:
        source.start, source.end = min(source.start, news.at), max(source.end or news.at, news.at)


def _match(new: Source, known: list[Source]) -> str | None:
    if new.id and (same_id := next((source for source in known if source.id == new.id), None)):
        return same_id.job_key
    named = [source for source in known if source.name == new.name]
    together = [source for source in known if _ran_together(source, new)] if new.runner else []
    if not named and not together:
        return None
    others = {source.job_key for source in known if _conflict(source, new)}
    named, together = ([s for s in some if s.job_key not in others] for some in (named, together))
    for candidates in ([source for source in named if source in together], named, together):
        if len(keys := {source.job_key for source in candidates}) == 1:
            return keys.pop()
    return None


def _conflict(a: Source, b: Source) -> bool:
    pairs = ((a.id, b.id), (a.instance, b.instance), (a.runner, b.runner))
    return any(mine and theirs and mine != theirs for mine, theirs in pairs)


def _ran_together(a: Source, b: Source) -> bool:
    """A runner does one job at a time, so what it streamed during the CI's job is that job."""
    if not a.runner or a.runner != b.runner or a.reported == b.reported:
        return False
    report, live = (a, b) if a.reported else (b, a)
    middle = (live.start + (live.end or live.start)) / 2
    return report.start - CLOCK_SLACK <= middle and (report.end is None or middle <= report.end + CLOCK_SLACK)
