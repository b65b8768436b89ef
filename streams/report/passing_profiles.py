"""Records which alarming lines a job also prints when it passes.

A profile is shared by all of the job's runs, so only trusted logs of a branch's own code go into it.
"""

from msgspec import Struct

from firstfault.core.branches import is_branch_run
from firstfault.core.events.system import Tick
from firstfault.core.events.verdicts import JobPassed
from firstfault.core.global_tables import TableUpdate
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.diagnose.ranking.profiles import PROFILES, Profile, profile_key

RUNS_KEPT = 3
FORGET_SECONDS = 30 * DAY


class RecentPasses(Struct):
    shapes: dict[str, tuple[int, ...]] = {}  # by job key, oldest first
    version: int = 0


class PassingProfiles(Processor[RecentPasses, JobPassed]):
    name = "passing"
    emits = (TableUpdate,)

    def keys(self, message: JobPassed) -> list[str]:
        return [profile_key(message.job)] if is_branch_run(message.job.run) else []

    def handle(
        self, state: RecentPasses | None, message: JobPassed, context: Context
    ) -> Outcome[RecentPasses]:
        state, now = state or RecentPasses(), context.now
        state.version = context.version(state.version)
        before = _profile(state)
        state.shapes[message.job_key] = message.shapes
        state.shapes = dict(list(state.shapes.items())[-RUNS_KEPT:])
        after = _profile(state)
        tables = (
            [] if after == before else [PROFILES.update(context.key, after, version=state.version, at=now)]
        )
        return Outcome(state, tables, now + FORGET_SECONDS)

    def on_deadline(self, state: RecentPasses, tick: Tick, context: Context) -> Outcome[RecentPasses]:
        gone = PROFILES.update(context.key, None, version=context.version(state.version), at=context.now)
        return Outcome(None, [gone])


def _profile(state: RecentPasses) -> Profile:
    return Profile(frozenset(shape for shapes in state.shapes.values() for shape in shapes))
