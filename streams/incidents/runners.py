"""The processor that holds one runner's recent results, and notices when it fails what others pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.system import Tick
from firstfault.core.identity import Repo
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.history.failures import DETERMINISTIC
from firstfault.streams.history.machines import RUNNER_WINDOW, has_recovered, names_hardware
from firstfault.streams.incidents.downtime import after_catching_up
from firstfault.streams.incidents.symptoms import (
    Compared,
    JobAttempt,
    Ran,
    Reported,
    Symptom,
    last_that_fit,
    updated,
)

MIN_RESULTS = 3  # hosted runners have a new name for every job, and nobody can mend one
MAX_RESULTS = 200
MAX_SYMPTOMS = 40


class RunnerResult(Struct, frozen=True, array_like=True):
    at: float
    job_id: str = field(name="trial")
    version: int
    history_key: str = field(name="slot")
    passed: bool


class Doubt(Struct):
    """A pull request's machine error, after which the runner has started nothing."""

    repo: Repo
    key: str
    job_id: str = field(name="trial")
    due: float


class RunnerHistory(Struct):
    results: list[RunnerResult] = []  # by time
    suspects: list[Symptom] = []  # the failures that may be its fault
    doubt: Doubt | None = None


@dataclass(frozen=True)
class RunnerHistories(Processor[RunnerHistory, Ran | Compared]):
    confirm_within: float
    name = "incident-runner"
    emits = (Reported,)

    def keys(self, message: Ran | Compared) -> list[str]:
        if isinstance(message, Compared):
            return [f"{message.repo.key}/{message.symptom.runner}"]
        return [f"{message.repo.key}/{message.run.runner}"] if message.run.runner else []

    def handle(
        self, state: RunnerHistory | None, message: Ran | Compared, context: Context
    ) -> Outcome[RunnerHistory]:
        state = state or RunnerHistory()
        emit = self._apply(state, message, context.now)
        return Outcome(state, emit, _deadline(state, context.now))

    def on_deadline(self, state: RunnerHistory, tick: Tick, context: Context) -> Outcome[RunnerHistory]:
        if state.doubt is None:
            return Outcome(None)
        emit = _end_doubt(state, state.doubt, tick, context.now)
        return Outcome(state, emit, _deadline(state, context.now))

    def _apply(self, state: RunnerHistory, message: Ran | Compared, now: float) -> list[Reported]:
        before = {symptom.key: symptom for symptom in state.suspects}
        changed = []
        if isinstance(message, Ran):
            _note_run(state, message.run)
        elif _may_be_its_fault(own := message.symptom):
            known = before.get(own.key)
            if known and known.bad_runner:
                own = replace(own, bad_runner=True, cleared=known.cleared)
            elif not known and message.origin == "live" and _is_last_word(own, state):
                state.doubt = Doubt(message.repo, own.key, own.job_id, now + self.confirm_within)
            state.suspects = updated(state.suspects, own)
            state.suspects.sort(key=lambda s: (s.bad_runner and not s.cleared, s.at))
        else:
            state.suspects = [symptom for symptom in state.suspects if symptom.key != own.key]
            changed.append(own)
        state.suspects = [_judged(symptom, state) for symptom in state.suspects]
        changed += [symptom for symptom in state.suspects if before.get(symptom.key) != symptom]
        state.suspects = [
            s for s in state.suspects if (s.bad_runner and not s.cleared) or now - s.at < 2 * DAY
        ]
        if changed:
            state.suspects = last_that_fit(state.suspects, MAX_SYMPTOMS)
        return [Reported(repo=message.repo, origin=message.origin, symptom=symptom) for symptom in changed]


def _note_run(runner: RunnerHistory, run: JobAttempt) -> None:
    known = next((old for old in runner.results if old.job_id == run.job_id), None)
    if runner.doubt and not known and run.job_id != runner.doubt.job_id:
        runner.doubt = None  # this job will tell
    if (run.passed or run.failures) and not (known and known.version >= run.version):
        results = [old for old in runner.results if old is not known]
        results.append(RunnerResult(run.at, run.job_id, run.version, run.history_key, run.passed))
        runner.results = sorted(results, key=lambda result: result.at)[-MAX_RESULTS:]


def _is_last_word(own: Symptom, runner: RunnerHistory) -> bool:
    is_last = len(runner.results) >= MIN_RESULTS and runner.results[-1].at <= own.at
    return is_last and own.known_author and not own.branch and names_hardware(own)


def _deadline(runner: RunnerHistory, now: float) -> float:
    return runner.doubt.due if runner.doubt else now + (30 if len(runner.results) > 1 else 2) * DAY


def _end_doubt(runner: RunnerHistory, doubt: Doubt, tick: Tick, now: float) -> list[Reported]:
    """Nothing has spoken for the runner in time."""
    doubt.due = after_catching_up(doubt.due, tick)
    if doubt.due > now:
        return []
    runner.doubt = None
    own = next((one for one in runner.suspects if one.key == doubt.key and not one.bad_runner), None)
    if own is None:
        return []
    own = _accused(own, runner)
    runner.suspects = updated(runner.suspects, own)
    return [Reported(repo=doubt.repo, origin="live", symptom=own)]


def _may_be_its_fault(symptom: Symptom) -> bool:
    return (
        symptom.live
        and symptom.others_pass
        and not (symptom.withdrawn or symptom.widespread)
        and symptom.category not in DETERMINISTIC
        and (symptom.cured or not (symptom.touched or symptom.blame == "broken_on_base"))
    )


def _judged(own: Symptom, runner: RunnerHistory) -> Symptom:
    """Once a failure is the runner's, only passes on that runner clear it."""
    if own.bad_runner and own.cleared:
        return own
    if not own.bad_runner and not _is_guilty(own, runner):
        return own
    passes = [result.passed for result in runner.results]
    cleared = has_recovered(passes) and _passed_since(own, runner.results)
    return replace(own if own.bad_runner else _accused(own, runner), cleared=cleared)


def _accused(own: Symptom, runner: RunnerHistory) -> Symptom:
    earlier = [other for other in runner.suspects if other.bad_runner and other.known_author]
    goes_on = any(s.category == own.category and not _worked_between(s, own, runner.results) for s in earlier)
    is_new = own.known_author and names_hardware(own) and not goes_on
    return replace(own, bad_runner=True, relapse=bool(earlier) and is_new)


def _worked_between(first: Symptom, second: Symptom, results: Sequence[RunnerResult]) -> bool:
    between = (result.passed for result in results if first.at < result.at < second.at)
    return any(has_recovered(list(row)) for _, row in groupby(between))


def _is_guilty(own: Symptom, runner: RunnerHistory) -> bool:
    if len(runner.results) < MIN_RESULTS or runner.results[-1].at - own.at > RUNNER_WINDOW:
        return False
    if _passed_since(own, runner.results):
        return own.runner_shown_bad and names_hardware(own)
    # A runner that is known to be bad explains whatever else comes and goes on it.
    is_bad = any(
        s.bad_runner and not s.cleared and abs(s.at - own.at) <= RUNNER_WINDOW for s in runner.suspects
    )
    return own.runner_shown_bad or (is_bad and (own.cured or own.transient))


def _passed_since(symptom: Symptom, results: Sequence[RunnerResult]) -> bool:
    return any(
        r.passed and r.history_key == symptom.history_key and r.at > symptom.at for r in reversed(results)
    )
