"""The processor that holds one job's recent results, and says how each failure stands among them.

These are worked out from the whole list, so the order in which results arrive does not matter.
"""

from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.history.flakes import has_flaked
from firstfault.streams.history.machines import others_pass
from firstfault.streams.incidents.symptoms import (
    JobAttempt,
    Placed,
    QueuedCommit,
    Ran,
    Symptom,
    last_that_fit,
)

REMEMBER = 120 * DAY
# Watched branches have their own room, so that busy pull requests do not push them out.
MAX_RUNS, RUN_BYTES = 100, 35 * 1024
MAX_SYMPTOMS, SYMPTOM_BYTES = 30, 60 * 1024
TRIM_ABOVE = 2.2 * MAX_RUNS  # both rooms and some slack, so that not every pass pays for a trim


class RecentAttempts(Struct):
    runs: list[JobAttempt] = []  # by time
    symptoms: list[Symptom] = []


@dataclass(frozen=True)
class AttemptHistories(Processor[RecentAttempts, Ran]):
    passes_to_resolve: int
    name = "incident-job"
    emits = (Placed,)

    def keys(self, message: Ran) -> list[str]:
        return [f"{message.repo.key}/{message.run.history_key}"]

    def handle(self, state: RecentAttempts | None, message: Ran, context: Context) -> Outcome[RecentAttempts]:
        state, run, deadline = state or RecentAttempts(), message.run, context.now + REMEMBER
        known = next((old for old in reversed(state.runs) if old.job_id == run.job_id), None)
        if known and known.version >= run.version:
            return Outcome(state, deadline=deadline)
        if known:
            state.runs.remove(known)
        insort(state.runs, run, key=lambda run: run.at)
        before = {symptom.key: symptom for symptom in state.symptoms}
        was_live = any(old.live for old in state.symptoms if old.job_id == run.job_id)
        fresh = [replace(new, live=new.live or was_live) for new in message.symptoms]
        held = [*(symptom for symptom in state.symptoms if symptom.job_id != run.job_id), *fresh]
        held = [self._placed(s, state.runs) if _bears_on(run, known or run, s) else s for s in held]
        changed = [symptom for symptom in held if before.pop(symptom.key, None) != symptom]
        changed += [replace(gone, withdrawn=True) for gone in before.values()]
        state.symptoms = held
        if fresh or len(state.runs) > TRIM_ABOVE:
            _trim(state)
        emit = [Placed(repo=message.repo, origin=message.origin, symptom=symptom) for symptom in changed]
        return Outcome(state, emit, deadline)

    def _placed(self, symptom: Symptom, runs: Sequence[JobAttempt]) -> Symptom:
        own = next((run for run in runs if run.job_id == symptom.job_id), None)
        attempts = [run for run in runs if own and (run.sha == own.sha or run.run == own.run)]
        later = [run for run in runs if run.passed and run.at > symptom.at]
        placed = replace(
            symptom,
            # A rerun of other work tests the code of an earlier time.
            next_pass=next((run.at for run in later if not run.rerun or run.sha == symptom.sha), None),
            cured=has_flaked(own, attempts) if own and own.run else symptom.cured,
            others_pass=others_pass(symptom.runner, symptom.at, runs),
            recovering=bool(later),
            cleared=len(later) >= self.passes_to_resolve,
        )
        return self._on_branch(placed, runs) if symptom.branch else placed

    def _on_branch(self, symptom: Symptom, runs: Sequence[JobAttempt]) -> Symptom:
        """A rerun of an old commit says nothing of a newer one, so results are in the order of commits."""
        line = [run for run in runs if run.branch == symptom.branch and (run.passed or run.failures)]
        first_run = {run.sha: run.at for run in reversed(line) if run.sha}

        def commit(run: JobAttempt) -> QueuedCommit:
            return QueuedCommit(run.sha, first_run.get(run.sha, run.at))

        line.sort(key=lambda run: (commit(run).at, run.at))
        place = next((n for n, run in enumerate(line) if run.job_id == symptom.job_id), None)
        # Once it has been trimmed away, all that is left came later.
        passes = sum(run.passed for run in line[place:])
        symptom = replace(symptom, recovering=passes > 0, cleared=passes >= self.passes_to_resolve)
        if place is None:
            return symptom
        own, earlier = {symptom.signature, *symptom.tests}, line[place::-1]
        streak = [run for run in takewhile(lambda run: not run.passed, earlier) if own & set(run.failures)]
        good = next((run for run in earlier if run.passed), None)
        # Once the start of a long streak has been trimmed away, what was known of it still holds.
        last_good = commit(good) if good else symptom.last_good
        return replace(symptom, last_good=last_good, first_bad=commit(streak[-1]), repeats=len(streak))


def _bears_on(run: JobAttempt, was: JobAttempt, symptom: Symptom) -> bool:
    """An attempt with no result matters only as a rerun of the same commit."""
    has_result = run.passed or was.passed or bool(run.failures or was.failures)
    return symptom.sha in (run.sha, was.sha) or (has_result and (not symptom.cleared or run.at <= symptom.at))


def _trim(state: RecentAttempts) -> None:
    runs: list[JobAttempt] = []
    symptoms: list[Symptom] = []
    # An incident waits on the newest failure of each signature, so those are the last to go.
    newest = {(s.branch, s.signature): s.key for s in sorted(state.symptoms, key=lambda s: s.at)}
    state.symptoms.sort(key=lambda s: (not s.cleared and newest[s.branch, s.signature] == s.key, s.at))
    for watched in (True, False):
        runs += last_that_fit((r for r in state.runs if bool(r.branch) == watched), MAX_RUNS, RUN_BYTES)
        symptoms += last_that_fit(
            (s for s in state.symptoms if bool(s.branch) == watched), MAX_SYMPTOMS, SYMPTOM_BYTES
        )
    state.runs, state.symptoms = sorted(runs, key=lambda run: run.at), symptoms
