"""Which symptoms are worth waking somebody for."""

from firstfault.core.settings.incidents import IncidentSettings
from firstfault.streams.history.failures import DETERMINISTIC
from firstfault.streams.incidents.symptoms import AUTHORS_OWN, MANY_FAILURES, MEASUREMENTS, Symptom

AT_ONCE = MEASUREMENTS | {"loss_nan", "hang"}  # on a branch, even with a generic signature
STREAK_OF_A_FLAKE = 10  # failures in a row on a branch


def patience(symptom: Symptom, settings: IncidentSettings, now: float) -> float | None:
    """Return the seconds to wait for contrary evidence before paging, or None to leave it to the digest."""
    if symptom.cleared or not symptom.trusted:
        return None
    if symptom.bad_runner or symptom.source != "job":
        return 0.0
    if symptom.recovering or symptom.category in AUTHORS_OWN:
        return None
    is_flake = symptom.flaky if symptom.category == "loss_nan" else symptom.blame == "flaky"
    if symptom.branch and symptom.category in AT_ONCE and not is_flake:
        return 0.0
    if symptom.generic:
        return None
    if symptom.repeats >= STREAK_OF_A_FLAKE:
        return 0.0
    if symptom.flaky:
        return None
    if symptom.transient:
        return 0.0 if symptom.confirmed or symptom.repeats > 1 else None
    if not symptom.branch:
        is_everybodys = symptom.confirmed and symptom.next_pass is None and symptom.blame != "broken_on_base"
        return settings.confirm_within if is_everybodys else None
    return _patience_on_branch(symptom, settings.confirm_within, now)


def _patience_on_branch(symptom: Symptom, wait: float, now: float) -> float | None:
    """A new flake looks like a break until the job passes.

    The usual flake is one test that no new code explains, so that waits for a second failure.
    """
    if symptom.category in DETERMINISTIC or symptom.confirmed or symptom.repeats >= MANY_FAILURES:
        return 0.0
    if symptom.next_pass is not None:
        return None
    good, bad = symptom.last_good, symptom.first_bad
    if bad and (symptom.repeats > 1 or symptom.seconded):
        return max(0.0, bad.at + wait - now)  # the wait does not start again
    has_passed = good and bad and good.sha and good.sha == bad.sha
    return None if len(symptom.tests) == 1 and (has_passed or symptom.far_from_merge) else wait
