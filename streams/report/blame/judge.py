"""Decides the blame for one failure of one job. Only evidence from other work can excuse it."""

from collections.abc import Sequence

from msgspec import Struct, field

from firstfault.core.failures import each_id
from firstfault.core.findings import EXCUSES, Blame, Evidence
from firstfault.core.quarantine import Entry
from firstfault.core.times import DAY
from firstfault.streams.diagnose.failures.values import is_like
from firstfault.streams.history.failures import DETERMINISTIC, FailureKey, ids_in
from firstfault.streams.history.job_results import MEMORY, JobResult
from firstfault.streams.history.machines import Hit, is_local, outage_victims, runner_victims
from firstfault.streams.history.quarantine import covers_error
from firstfault.streams.report.blame import wording as say
from firstfault.streams.report.blame.messages import JobEvidence, Opinion
from firstfault.streams.report.blame.rates import wilson

UNLIKELY = 0.002  # failures in a row that chance gives less often than this are no flake
DECLARED_REPEATS = 2
LONE_PROOF_LASTS = 7 * DAY  # a flake that is rarer than this is hardly likelier than a change that mimics it
SHOWS_WITHIN = 3 * DAY  # a flake first seen this soon after a merge may have come with it
# A change that takes too much memory or calls a dead address fails just as a bad day does. For these and
# for transient faults, the past excuses only a change whose files could not matter.
ANYONES = frozenset({"disk_full", "gpu_oom", "host_oom", "runner_lost"})

Explained = tuple[Blame, list[Evidence]]


class Occurrence(Struct, array_like=True):
    job: JobResult = field(name="trial")
    failure: FailureKey = field(name="mark")
    job_evidence: JobEvidence = field(name="standing")
    told: str = ""  # a digest of the last opinion handed on
    excused: bool = False

    @property
    def hit(self) -> Hit:
        job = self.job
        sound = job.on_base or self.job_evidence.flaked
        return Hit(
            job.ended_at, job.runner, job.history_key, job.work, job.author or job.work, sound, job.url
        )


def judge(
    own: Occurrence, occurrences: Sequence[Occurrence], first_at: float, entry: Entry | None
) -> Opinion:
    """`occurrences` are all of this failure, oldest first; `first_at` is when it was first seen."""
    job_evidence = own.job_evidence
    others = [other for other in occurrences if _independent(other, own.job)]
    alike = [other for other in others if other.failure.error == own.failure.error != ""]
    proofs = [s for s in others if s.job_evidence.flaked and own.job.started_at - s.job.ended_at <= MEMORY]
    flakes = _flakes_with_this_error(own, proofs, alike)
    excuse = _excuse(own, occurrences, alike)
    if job_evidence.base == "differs" and job_evidence.new_count > 1:
        blame, evidence = _suspicion(own, alike)  # its changed files may be those of the old failures
    elif own.failure.touched:
        blame, evidence = _touched(own, excuse)
    else:
        declared = entry if entry and _speaks_for(entry, own, proofs, flakes) else None
        flake = _flake(own, occurrences, flakes, first_at, declared)
        blame, evidence = excuse or flake or _other_flake(own, proofs, alike) or _suspicion(own, alike)
    if blame in EXCUSES and own.job.files_unknown:
        blame, evidence = "unknown", [say.FILES_UNKNOWN, *evidence]
    if (times := job_evidence.flakes + job_evidence.retries) and proofs and not own.failure.generic:
        evidence.append(say.flake_rate(times, job_evidence.runs, *wilson(times, job_evidence.runs)))
    seen = ids_in(b"".join(other.job.rest for other in flakes))
    blame, evidence = _with_hindsight(own, blame, evidence)
    unseen = b"".join(one for one in each_id(job_evidence.unseen) if one not in seen)
    return Opinion(
        blame, tuple(evidence), job_evidence.later, job_evidence.new, job_evidence.new_count, unseen
    )


def _with_hindsight(own: Occurrence, blame: Blame, evidence: list[Evidence]) -> Explained:
    later = own.job_evidence.later
    if later is None:
        return blame, evidence
    hindsight = say.hindsight(later, own.job_evidence.later_url)
    if later == "base_broke" and blame != "broken_on_base":
        return "this_change", [hindsight]
    cured = later == "rerun_passed" and own.failure.category not in DETERMINISTIC
    if cured and blame in ("this_change", "unknown") and not own.failure.touched:
        return _passing_fault(own.failure), [hindsight]
    return blame, [hindsight, *evidence]


def _passing_fault(failure: FailureKey) -> Blame:
    """The blame for a failure that has been shown to come and go."""
    return "infrastructure" if failure.is_machines else "flaky"


def _independent(other: Occurrence, job: JobResult) -> bool:
    theirs = other.job
    if not other.job_evidence.trusted or theirs.work == job.work or theirs.run == job.run:
        return False
    if theirs.sha and theirs.sha == job.sha:
        return False
    merged_at = job.change.merged_at if job.change else None
    if merged_at is not None and theirs.queued_at >= merged_at:
        return False  # it ran this change too
    if _is_merged(other, job):
        return True
    # Unmerged work with no pull request has no known author, and may be this very change.
    if other.failure.touched or theirs.files_unknown or (theirs.pr is None and not job.on_base):
        return False
    # The pushes of a pull request's branch are that pull request, and an author's may build on each other.
    if job.pr is None and theirs.branch == job.branch and not job.on_base:
        return False
    harmless = bool(theirs.change and theirs.change.harmless)
    return harmless or not job.author or theirs.author != job.author


def _is_merged(other: Occurrence, job: JobResult) -> bool:
    theirs = other.job
    on_base = theirs.on_base or (theirs.pr is None and theirs.branch == job.base)
    return on_base or bool(theirs.change and theirs.change.merged_at is not None)


def _touched(own: Occurrence, excuse: Explained | None) -> Explained:
    changed = say.changed_file(own.failure.touched)
    if excuse:
        return "unknown", [*excuse[1], changed]
    # A machine's fault names whatever code happened to be running.
    if own.failure.is_machines and own.job_evidence.repeats == 1:
        return "unknown", [changed, say.LOOKS_TRANSIENT]
    return "this_change", [changed]


def _excuse(
    own: Occurrence, occurrences: Sequence[Occurrence], others: Sequence[Occurrence]
) -> Explained | None:
    if own.failure.generic:
        return None
    if own.job_evidence.base == "same":
        return "broken_on_base", [say.base_fails(own.job_evidence.base_url)]
    if own.failure.category in DETERMINISTIC:
        return None
    job, failure = own.job, own.failure
    # This job may be what spoiled its runner for the later ones.
    hits = [
        s.hit for s in others if not (job.runner == s.job.runner != "" and s.job.started_at > job.started_at)
    ]
    victims = runner_victims(failure, own.hit, hits) if own.job_evidence.runner_suspect else []
    if victims and is_local(failure, own.hit, [s.hit for s in occurrences if s.job_evidence.trusted]):
        return "infrastructure", [say.bad_runner(job.runner, len(victims), victims[-1].url)]
    if victims := outage_victims(failure, own.hit, hits):
        return "infrastructure", [say.outage(len(victims), victims[-1].url)]
    return None


def _flakes_with_this_error(
    own: Occurrence, proofs: Sequence[Occurrence], alike: Sequence[Occurrence]
) -> list[Occurrence]:
    """Return the occurrences that show a flake with this error and values like these, or nothing."""
    flakes = [s for s in proofs if s.failure.error == own.failure.error != ""]
    # A retry seldom prints the error that it got over. The runs in which every try failed do.
    if retries := [s for s in proofs if s.job_evidence.retried and not s.failure.error]:
        since = retries[0].job.started_at - SHOWS_WITHIN
        failed = [s for s in alike if not s.job_evidence.flaked and s.job.started_at >= since]
        if flakes or any(s.job.on_base for s in failed) or len({s.job.work for s in failed}) > 1:
            flakes = sorted([*flakes, *failed, *retries], key=lambda s: s.job.started_at)
    # Another pull request's values may be a regression's.
    seen = [s.failure.values for s in flakes if s.failure.error and (s.job_evidence.flaked or s.job.on_base)]
    others = [s.failure.values for s in flakes if s.failure.error]
    is_usual = is_like(own.failure.values, seen) or sum(is_like(own.failure.values, [v]) for v in others) > 1
    return flakes if is_usual else []


def _speaks_for(
    entry: Entry, own: Occurrence, proofs: Sequence[Occurrence], flakes: Sequence[Occurrence]
) -> bool:
    if entry.signature or covers_error(entry, own.failure.error, own.failure.values):
        return True
    # The settings name no error. Until history knows one, the team's word is all that there is.
    is_known = entry.errors or any(proof.failure.error for proof in proofs)
    return entry.source == "settings" and (bool(flakes) or not is_known)


def _other_flake(
    own: Occurrence, proofs: Sequence[Occurrence], alike: Sequence[Occurrence]
) -> Explained | None:
    """Say why a test that is known to flake is not excused."""
    if not proofs or own.failure.category:
        return None
    if any(s.failure.error == own.failure.error != "" for s in proofs):
        return "unknown", [say.OTHER_VALUES]
    if own.failure.error and all(s.failure.error for s in proofs):
        blame, evidence = _suspicion(own, alike)
        return blame, [say.OTHER_ERROR, *evidence]
    retried = [s for s in proofs if s.job_evidence.retried]
    return "unknown", [
        say.UNKNOWN_ERROR,
        *([say.retried(len(retried), retried[-1].job.url)] if retried else []),
    ]


def _flake(
    own: Occurrence,
    occurrences: Sequence[Occurrence],
    flakes: Sequence[Occurrence],
    first_at: float,
    declared: Entry | None,
) -> Explained | None:
    """Excuse a known flake, or say why this one cannot be."""
    job, failure, job_evidence = own.job, own.failure, own.job_evidence
    kin = [own, *_sibling_jobs(own, occurrences)]
    repeats = sum(occurrence.job_evidence.repeats for occurrence in kin)
    if declared:
        if repeats > DECLARED_REPEATS:
            return "unknown", [say.too_often(repeats)]
        return "flaky", [say.declared(declared)]
    proofs = [s for s in flakes if s.job_evidence.flaked]
    change = job.change
    is_anyones = failure.category in ANYONES or (failure.transient and failure.category != "test_failure")
    if not proofs or failure.generic or failure.category in DETERMINISTIC:
        return None
    if is_anyones and not (change and change.harmless):
        return None
    if change and any(0 <= first_at - merged_at <= SHOWS_WITHIN for merged_at in change.merged_before):
        return "unknown", [say.LANDED_BEFORE]
    if len(proofs) == 1 and job.started_at - proofs[0].job.ended_at > LONE_PROOF_LASTS:
        return "unknown", [say.FLAKED_ONCE]
    # This work's repeats must be likely even at the lowest rate; everybody's, at least at the highest.
    high = wilson(job_evidence.flakes, job_evidence.runs)[1]
    surest = max(wilson(s.job_evidence.flakes, s.job_evidence.runs)[0] for s in kin)
    # A short history allows almost any rate, so a rerun that fails again is never put down to chance.
    if any(s.job_evidence.failed_again for s in kin) or (repeats > 1 and surest**repeats < UNLIKELY):
        return "unknown", [say.too_often(max(repeats, 2))]
    if min(high, 0.5) ** (job_evidence.streak - 1) < UNLIKELY:
        return "unknown", [say.too_often(job_evidence.streak)]
    evidence = [say.known_flake(len(proofs), proofs[-1].job.pr, proofs[-1].job.url)]
    if retried := [s for s in proofs if s.job_evidence.retried]:
        evidence.append(say.retried(len(retried), retried[-1].job.url))
    return _passing_fault(failure), evidence


def _sibling_jobs(own: Occurrence, occurrences: Sequence[Occurrence]) -> list[Occurrence]:
    """The other jobs in which this commit fails the same way. They are judged together."""
    job = own.job
    same = (s for s in occurrences if s.job.sha == job.sha and s.job.work == job.work)
    failing = (s for s in same if s.job.history_key != job.history_key and not s.job_evidence.flaked)
    return list({s.job.history_key: s for s in failing}.values())


def _suspicion(own: Occurrence, others: Sequence[Occurrence]) -> Explained:
    failure, repeats, change = own.failure, own.job_evidence.repeats, own.job.change
    if failure.transient:
        return "unknown", [say.LOOKS_TRANSIENT if repeats == 1 else say.repeated(repeats)]
    if change and change.harmless and failure.category not in DETERMINISTIC:
        return "unknown", [say.HARMLESS_FILES if repeats == 1 else say.repeated(repeats)]
    if failure.generic:
        return "unknown", [say.GENERIC]
    recent = [s for s in others if s.job.started_at <= own.job.ended_at <= s.job.ended_at + 7 * DAY]
    if recent and failure.category not in DETERMINISTIC:
        if not is_like(failure.values, [s.failure.values for s in recent]):
            return "unknown", [say.other_values_elsewhere(recent[-1].job.url)]
        return "unknown", [say.seen_elsewhere(len(recent), recent[-1].job.url)]
    if own.job_evidence.base == "passed":
        return "this_change", [say.new_failure(own.job_evidence.base_url)]
    if own.job_evidence.base == "differs":
        return "this_change", [say.not_on_base(own.job_evidence.base_url)]
    return "unknown", [say.NO_HISTORY]
