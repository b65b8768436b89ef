"""Reads a dispatched run for the trouble that its incident is about, and for nothing else."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.bisection import Drift, Place, Probe
from firstfault.core.events.verdicts import Verdict
from firstfault.core.incidents import Kind
from firstfault.core.losses import MOVED, LossCheck
from firstfault.streams.diagnose.losses.formats import MAX_STEP
from firstfault.streams.incidents.bisection.probes import probe_of

# With these, a hundred runs fit in one state.
MAX_FAULTS, MAX_CASES, MAX_KPIS = 4, 12, 8


class ProbeCase(Struct, frozen=True, array_like=True):
    """Its losses, held against the branch's baseline."""

    baseline: int | None
    drift: Drift | None
    reached: Place | None


class ProbeRun(Struct, frozen=True):
    probe: Probe
    cases: dict[str, ProbeCase] = {}
    rank: tuple[bool, ...] = ()  # of a run's jobs, the highest speaks for it


def probe_run_of(verdict: Verdict, sha: str, kind: Kind, job: str, kpi: str) -> ProbeRun:
    probe, name = probe_of(verdict, sha, MAX_FAULTS), verdict.job.name
    # A called workflow's jobs are named after their caller.
    is_named = job in (name[:100], *name.split(" / "))
    rank = (
        is_named,
        verdict.result != "skip",
        bool(probe.faults),
        bool(verdict.loss_checks),
        bool(probe.kpis),
    )
    if kind == "kpi":
        named = (item for item in probe.kpis.items() if kpi in ("", item[0]))
        return ProbeRun(replace(probe, faults=(), kpis=dict(islice(named, MAX_KPIS))), rank=rank)
    if kind != "loss":
        return ProbeRun(replace(probe, kpis={}), rank=rank)
    checks = sorted(verdict.loss_checks, key=lambda check: check.verdict not in MOVED)[:MAX_CASES]
    return ProbeRun(Probe(sha=sha, url=probe.url), {c.case[:60]: _case_result(c) for c in checks}, rank)


def probes_of(runs: Sequence[ProbeRun], bad: str) -> list[Probe]:
    """Of several cases, the first that drifts at the bad end is followed."""
    drifted = (name for run in runs if run.probe.sha == bad for name, own in run.cases.items() if own.drift)
    compared = (name for run in runs for name, own in run.cases.items() if own.reached)
    case = next(drifted, None) or next(compared, "")
    return [
        replace(run.probe, drift=own.drift, reached=own.reached)
        if (own := run.cases.get(case))
        else run.probe
        for run in runs
    ]


def baseline_moved(runs: Sequence[ProbeRun]) -> bool:
    versions = {(name, own.baseline) for run in runs for name, own in run.cases.items() if own.reached}
    return len(versions) > len({name for name, _ in versions})


def _case_result(check: LossCheck) -> ProbeCase:
    if check.verdict in MOVED or check.first_mismatch is not None:
        steps = (check.first_mismatch, check.first_non_finite)
        place = 1, min((step for step in steps if step is not None), default=0)
        return ProbeCase(check.baseline_version, Drift(place, check.digest[:16]), place)
    return ProbeCase(check.baseline_version, None, (1, MAX_STEP) if check.passed else None)
