"""One incident for each cause."""

from random import Random

import pytest
from msgspec.structs import replace

from firstfault.core.events import codec
from firstfault.core.events.baselines import BaselineChanged, PromotionRefused
from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.kpis import KpiSilent
from firstfault.core.incidents import SuspectMerge
from firstfault.core.kpis import KpiPoint, KpiSeries, KpiSilence
from firstfault.core.losses import LossCheck
from firstfault.core.processing import MAX_STATE_BYTES
from firstfault.streams.topology import incident_stage
from firstfault.transport.engine import run_batch
from firstfault.transport.memory import MemoryRows
from firstfault.transport.records import Record
from tests.support.incidents import DAY, HOUR, MINUTE, NOON, REPO, Duty, finding
from tests.support.marked_logs import first_finding

XID = finding("the GPU fell off the bus", "gpu_fault", transient=True)
DISK = finding("no space left", "disk_full", transient=True)


def with_runners(*names, jobs=("train",)):
    duty = Duty()
    for name in names * 3:
        for job in jobs:
            duty.job(job, runner=name)
    return duty


@pytest.mark.parametrize("error", [finding("module has no attribute", "exception"), DISK])
@pytest.mark.parametrize("where", [{"trigger": "schedule", "sha": "abc"}, {}])
def test_fifty_jobs_that_fail_for_one_cause_send_one_page(error, where):
    duty = with_runners("one", "two", "three", "four", jobs=("model 0", "model 1"))
    for number in range(50):
        duty.job(f"model {number}", error, runner=("one", "two", "three", "four")[number % 4], **where)
        duty.wait(10)
    duty.pass_time(2 * MINUTE)
    assert len(duty.only().problem.jobs) == 50
    assert duty.paged() == [("oncall-a", "chat")]


def test_one_commit_that_breaks_jobs_in_different_ways_is_one_incident_with_its_suspect():
    duty = Duty()
    duty.pull_request(6, "author-a", "merged")
    for name in ("build", "unit"):
        duty.job(name, sha="600d")
    duty.pull_request(7, "author-b", "merged")
    duty.job("build", finding("no such member"), sha="bad0")
    duty.job("unit", finding("cannot import", "exception"), sha="bad0")
    duty.pull_request(8, "author-c", "merged")
    duty.job("build", finding("no such member"))
    duty.pass_time(2 * MINUTE)
    problem = duty.only().problem
    assert (problem.last_good, problem.first_bad, problem.suspects) == (
        "600d",
        "bad0",
        (SuspectMerge(7, "author-b"),),
    )
    (page,) = duty.pages()
    assert "Suspects: #7 (author-b)" in page.text and "Runbook: Revert the suspect." in page.text
    assert page.evidence == ("no such member",)


def test_different_errors_of_one_night_or_of_different_commits_stay_apart():
    duty = Duty()
    for name in ("a", "b"):
        duty.job(name, finding(f"error in {name}"), sha="night", trigger="schedule")
    duty.job("c", finding("a third"))
    assert len(duty.incidents()) == 3


def test_knock_ons_and_forgiven_errors_open_nothing():
    duty = Duty()
    knock_on = finding("no checkpoint", "checkpoint_missing", role="knock_on", step="eval", caused_by="run")
    duty.job("train", finding("crash"), knock_on, trigger="schedule")
    duty.job("other", finding("retried", role="forgiven"), result="success")
    assert duty.only().problem.signatures == (finding("crash").signature,)


def test_a_slowdown_is_one_incident_across_models_and_days_and_ends_when_all_recover():
    duty = Duty()
    for model in "abc":
        duty.kpi_change(model)
        duty.wait(DAY)
    duty.kpi_change("a", "accuracy", id="other")
    duty.wait(5 * DAY)
    duty.kpi_change("d")
    assert [one.problem.jobs for one in duty.incidents()] == [("a", "b", "c"), ("a",), ("d",)]
    for model, status in zip("abc", ("recovered", "accepted", "recovered"), strict=True):
        assert duty.incidents()[0].status == "open"
        duty.kpi_change(model, version=2, status=status)
    duty.kpi_change("a")  # an old version, late
    assert duty.incidents()[0].status == "resolved"


@pytest.mark.parametrize(
    ("before", "after", "said"), [(22_412.3, 9_999.9, "22,412 → 10,000"), (100.52, 0.25, "100.5 → 0.25")]
)
def test_a_kpis_levels_are_written_out(before, after, said):
    duty = Duty()
    duty.kpi_change("push", "tokens_per_second", before=before, after=after)
    duty.pass_time(2 * MINUTE)
    (incident,) = duty.incidents()
    assert f"has moved: {said}" in incident.problem.title.en


@pytest.mark.parametrize("nightly", ["nightly", "speed test"])
def test_a_kpi_that_moved_in_overlapping_commit_ranges_is_one_incident(nightly):
    def moved(job, name, good, bad):
        last_good, first_bad = (
            KpiPoint(job_key=job, run=str(hour), sha=f"sha{hour}", at=NOON + hour * HOUR, value=1)
            for hour in (good, bad)
        )
        duty.kpi_change(job, name, id=name, last_good=last_good, first_bad=first_bad)
        duty.pass_time(2 * MINUTE)

    duty = Duty()
    moved("push", "gpu_memory", -40, -39)
    moved(nightly, "gpu_memory", -48, -24)
    assert len(duty.pages()) == 1
    moved("eval", "accuracy", -47, -25)
    moved("later", "gpu_memory", -10, -9)
    assert [one.problem.jobs for one in duty.incidents()] == [("push", nightly), ("eval",), ("later",)]


def test_improvements_and_withdrawn_changes_leave_nothing():
    duty = Duty()
    duty.kpi_change("a", kind="improvement")
    duty.kpi_change("b")
    duty.kpi_change("b", version=2, status="withdrawn")
    duty.pass_time(3 * MINUTE)
    assert duty.incidents() == duty.pages() == []


def test_a_bad_runner_is_one_incident_across_signatures_and_kpis_and_only_its_own_passes_end_it():
    duty = with_runners("good", "bad")
    for pr, error in enumerate((XID, XID, DISK), 1):
        duty.job("train", error, runner="bad", pr=pr)
    duty.kpi_change("bench", cause="runner", runner="bad")
    duty.job("nightly", finding("took too long", "timeout", generic=True), runner="bad", trigger="schedule")
    duty.pass_time(2 * MINUTE)
    assert (duty.only().problem.runner, len(duty.pages())) == ("bad", 1)
    duty.kpi_change("bench", version=2, cause="runner", runner="bad", status="recovered")
    for _ in range(4):
        duty.job("train", runner="good")
        duty.job("nightly", runner="bad")
    assert duty.only().status == "open"
    duty.job("train", runner="bad")
    assert duty.only().status == "resolved"


def test_a_second_runner_that_goes_bad_in_the_same_way_is_paged_too():
    duty, prs = with_runners("good", "first", "second"), iter(range(1, 9))
    for name in ("first", "second"):
        for _ in range(3):
            duty.job("train", XID, runner=name, pr=next(prs))
        duty.wait(2 * HOUR)
    assert [one.problem.runner for one in duty.incidents() if one.urgent] == ["first", "second"]


@pytest.mark.parametrize(
    ("line", "paged"),
    [
        ("NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.", ["bad"]),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", ["bad"]),
        ("NVRM: Xid (PCI:0000:3b:00): 31, pid=77, name=python, Ch 00000008, MMU Fault", []),
        ("RuntimeError: No CUDA GPUs are available", []),
        ("OSError: [Errno 28] No space left on device", []),
    ],
)
def test_one_failed_job_pages_for_its_runner_only_if_no_code_can_cause_the_error(line, paged):
    duty = with_runners("good", "bad")
    duty.job("train", first_finding(f"▶9 {line}"), runner="bad", pr=1)
    duty.pass_time(2 * MINUTE)
    assert [one.problem.runner for one in duty.incidents() if one.urgent] == paged
    assert len(duty.pages()) == len(paged)


def test_a_pull_request_that_fills_every_disk_accuses_no_runner():
    duty = with_runners("one", "two")
    for runner, pr in (("one", 1), ("two", 1), ("two", 2)):
        duty.job("train", DISK, runner=runner, pr=pr)
    assert duty.incidents() == []


def test_an_ordinary_error_that_only_one_runner_gives_is_that_runners():
    duty = with_runners("good", "bad")
    for pr in (1, 2, 3):
        duty.job("train", finding("short read", "test_failure"), runner="bad", pr=pr)
        duty.job("train", runner="good", pr=pr + 10)
    assert (duty.only().problem.kind, duty.only().urgent) == ("runner", True)


def test_loss_drift_on_the_base_branch_is_one_incident_even_where_its_jobs_pass():
    duty = Duty()
    for case in ("sft", "dpo"):
        check = LossCheck(step="run", case=case, hardware="a100", verdict="drift")
        drift = finding(f"{case} drifted", "loss_diff", role="forgiven")
        duty.job(case, drift, result="success", loss_checks=(check,), sha="abc", trigger="schedule")
    assert (duty.only().problem.kind, duty.only().problem.jobs, duty.only().urgent) == (
        "loss",
        ("sft", "dpo"),
        True,
    )


def test_losses_that_are_not_finite_at_one_commit_are_one_incident():
    duty = Duty()
    for case in ("sft", "dpo"):
        duty.job(case, finding(f"{case} is nan", "loss_nan"), sha="abc", trigger="schedule")
    assert duty.only().problem.jobs == ("sft", "dpo")


def test_an_error_that_follows_the_branch_from_runner_to_runner_is_one_incident():
    duty = with_runners("a", "b", "c")
    for runner in "abc":
        duty.job("train", XID, runner=runner)
        duty.wait(72 * MINUTE)
    assert len(duty.incidents()) == 1


def test_a_silent_series_opens_an_incident_unless_its_job_is_known_to_fail():
    duty = Duty()
    duty.job("failing", finding("broken"), trigger="schedule")
    for job, name in (("failing", "speed"), ("gone", "speed"), ("gone", "accuracy")):
        silence = KpiSilence(id="s", period=DAY, last=KpiPoint(job_key="k", run="1", at=duty.now, value=1))
        series = KpiSeries(branch="main", workflow="CI", job=job, name=name, source="declared")
        rule = duty.settings.kpis.rule(name, "declared", job, None)
        duty.wait(1)
        duty.send(KpiSilent(at=duty.now, repo=REPO, version=1, series=series, rule=rule, silence=silence))
    assert [(one.problem.kind, one.urgent) for one in duty.incidents()] == [("base", True), ("silence", True)]


def test_a_refused_promotion_is_open_until_its_baselines_change():
    duty = Duty()
    duty.pull_request(7, "author-a", "merged")
    about = {"repo": REPO, "branch": "main", "hardware": "a100", "action": "merge", "pr": 7}
    for case in ("sft", "dpo"):
        duty.send(PromotionRefused(at=duty.now, case=case, request=case, refusal="unapproved", **about))
    assert duty.only().problem.suspects == (SuspectMerge(7, "author-a"),)
    duty.wait(HOUR)
    for case in ("sft", "dpo"):
        assert duty.only().status == "open"
        values = {"version": 2, "digest": "d", "steps": 1, "last_loss": 1.0}
        duty.send(BaselineChanged(at=duty.now, case=case, request="new", **values, **about))
    assert duty.only().status == "resolved"


def test_a_withdrawn_finding_leaves_no_incident_and_ends_a_page_that_went_out():
    duty = Duty()
    first = duty.job("build", finding("early"), result="running", settled=False)
    duty.send(replace(first, version=2000, findings=()), first)
    assert duty.incidents() == []
    second = duty.job("build", finding("later"), result="running", settled=False)
    duty.pass_time(2 * MINUTE)
    duty.send(replace(second, version=2000, findings=(), result="success", settled=True))
    assert (duty.only().status, duty.paged("resolve")) == ("withdrawn", [("oncall-a", "chat")])


@pytest.mark.parametrize("seed", range(8))
def test_order_and_repeats_do_not_change_the_outcome(seed):
    duty, error = Duty(), finding("no such member")
    verdicts = [duty.verdict("build", sha="600d"), duty.verdict("build", error, sha="bad0")]
    verdicts += [duty.verdict("build", error), duty.verdict("build"), duty.verdict("build", error)]
    verdicts += [
        duty.verdict("build", sha="600d"),
        duty.verdict("build", sha="600d"),
    ]  # reruns of an old commit
    verdicts += [replace(verdict, version=5000) for verdict in verdicts] + verdicts
    Random(seed).shuffle(verdicts)
    duty.send(*verdicts)
    duty.pass_time(HOUR, 10 * MINUTE)
    incident = duty.only()
    assert incident.status in ("open", "reopened") and incident.urgent
    assert (incident.problem.last_good, incident.problem.first_bad) == ("600d", "bad0")


def test_hundreds_of_long_and_different_failures_stay_within_the_limits_of_state():
    duty = Duty()
    verdicts = []
    for number in range(330):
        text = f"{number} " + "错" * 500
        error = finding(text, excerpt=(text[1:],) * 3 + (text,))
        verdicts.append(duty.verdict("名" * 300, error, trigger="schedule", runner="r"))
    records = [Record(offset, duty.now, codec.encode(one)) for offset, one in enumerate(verdicts)]
    batch = run_batch(incident_stage(duty.settings), 0, records, MemoryRows(), duty.tables, MAX_STATE_BYTES)
    assert batch.failed == 0
    assert len({event.incident.id for event in batch.outputs if isinstance(event, IncidentChanged)}) == 301
