"""The processor that records the versions with which each job last passed on a watched branch."""

from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.branches import watched_branch
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.settings.root import Settings
from firstfault.streams.diagnose.jobs.versions import PASSED_VERSIONS, Pass, versions_key
from firstfault.streams.history.job_results import MEMORY

PASSES_KEPT = 3


class Passes(Struct):
    passes: tuple[Pass, ...] = ()
    version: int = 0


@dataclass(frozen=True)
class PassedVersions(Processor[Passes, Verdict]):
    settings: Settings
    name = "passed-versions"
    emits = (TableUpdate,)

    def keys(self, message: Verdict) -> list[str]:
        return [versions_key(message.job, message.job.run.branch)] if message.versions else []

    def handle(self, state: Passes | None, message: Verdict, context: Context) -> Outcome[Passes]:
        job, settings = message.job, self.settings
        if not watched_branch(job.run, settings.incidents.branches, settings.precision, context.tables):
            return Outcome(state, deadline=context.now + MEMORY if state else None)
        state, url = state or Passes(), (job.url or job.run.url)[:300]
        new = Pass(short_hash(message.job_key), message.finished_at or message.at, url, message.versions)
        others = (one for one in state.passes if one.job_key != new.job_key)
        passes = tuple(sorted([*others, new], key=lambda one: one.finished_at)[-PASSES_KEPT:])
        version = context.version(state.version)
        update = PASSED_VERSIONS.update(context.key, passes, version=version, at=context.now)
        return Outcome(Passes(passes, version), [update], context.now + MEMORY)

    def on_deadline(self, state: Passes, tick: Tick, context: Context) -> Outcome[Passes]:
        version = context.version(state.version)
        return Outcome(None, [PASSED_VERSIONS.update(context.key, None, version=version, at=context.now)])
