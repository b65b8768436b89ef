"""Which symptoms are worth waking somebody for."""

from firstfault.core.settings.incidents import IncidentSettings
from firstfault.streams.blame.trials import DETERMINISTIC
from firstfault.streams.incidents.symptoms import AUTHORS_OWN, MEASUREMENTS, Symptom

BEYOND_CHANCE = 5  # failures in a row on a branch, after which even a known flake is a break


def patience(symptom: Symptom, settings: IncidentSettings) -> float | None:
    """Return the seconds to wait for contrary evidence before paging, or None to leave it to the digest."""
    if symptom.cleared or not symptom.trusted:
        return None
    if symptom.bad_runner or symptom.source != "job":
        return 0.0
    if symptom.recovering or symptom.category in AUTHORS_OWN:
        return None
    if symptom.branch and (symptom.category in MEASUREMENTS or symptom.category == "hang"):
        return None if symptom.blame == "flaky" else 0.0
    if symptom.generic:
        return None
    if symptom.repeats >= BEYOND_CHANCE:
        return 0.0
    if symptom.flaky:
        return None
    if symptom.transient:
        return 0.0 if symptom.confirmed or symptom.repeats > 1 else None
    if not symptom.branch:
        return settings.confirm_within if symptom.confirmed and symptom.blame != "broken_on_base" else None
    if symptom.confirmed or symptom.repeats > 2 or symptom.category in DETERMINISTIC:
        return 0.0
    return settings.confirm_within if symptom.next_pass is None else None
