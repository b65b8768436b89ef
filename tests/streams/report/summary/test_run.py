from msgspec.structs import replace

from firstfault.core.findings import Evidence, Words
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE
from firstfault.streams.report.summary.run import latest_attempts, summary_of
from tests.support.clickhouse_events import RUN, finding, verdict


def test_a_rerun_replaces_every_leg_of_its_job_but_a_skip_undoes_no_result():
    def job(key, attempt, result):
        return verdict(key, run=replace(RUN, attempt=attempt), name=key.rstrip("12"), result=result)

    kept = [job("unit1", 2, "success"), job("unit2", 2, "running"), job("lint", 1, "failure")]
    outdated = [job("unit1", 1, "failure"), job("unit2", 1, "failure"), job("lint", 2, "skip")]
    assert latest_attempts(kept + outdated) == kept


def test_a_measured_loss_comes_before_the_errors_that_its_step_outlived():
    findings = (
        finding("network", role="forgiven"),
        finding("loss_diff", role="forgiven", rule=LOSS_CHECK_RULE),
    )
    (job,) = summary_of([verdict(result="success", findings=findings)]).jobs
    assert [(f.category, f.role) for f in job.findings] == [
        ("loss_diff", "root_cause"),
        ("network", "forgiven"),
    ]


def test_only_a_pull_request_has_a_change_to_excuse():
    flake = finding(blame="flaky", evidence=(Evidence("known_flake", Words("It flakes.", "")),))
    summaries = (summary_of([verdict(run=replace(RUN, pr=pr), findings=(flake,))]) for pr in (7, None))
    assert [summary.headlines("en") for summary in summaries] == [
        [("warning", "Unrelated to this change: Exception in `unit`")],
        [("failed", "Exception in `unit`")],
    ]


def test_what_was_not_read_weakens_an_excuse():
    flake = finding(blame="flaky", evidence=(Evidence("known_flake", Words("It flakes.", "")),))
    job = verdict(run=replace(RUN, pr=7), findings=(flake,), unread=("junit-a",))
    assert summary_of([job]).headlines("en") == [
        ("warning", "Unrelated to this change, as far as was read: Exception in `unit`")
    ]
