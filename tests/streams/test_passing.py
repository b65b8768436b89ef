from firstfault.core.events.verdicts import Verdict
from firstfault.streams.passing import FORGET_SECONDS, RUNS_KEPT, passing_shapes
from tests.support.runners import make_job, pipeline_rig, run_job

NOISE = "ERROR: telemetry upload failed for shard 12\n"
FAILING = "setting up\nerror: the schema has no field named width\n" + "cleaning up\n" * 12 + NOISE


def first_line(rig, job):
    run_job(rig, job, FAILING, 1)
    return rig.last(Verdict).findings[0].text


def test_what_passing_runs_print_is_discounted_in_that_job_only():
    rig = pipeline_rig()
    run_job(rig, make_job(run="1"), NOISE.replace("12", "3"), 0)
    assert "schema" in first_line(rig, make_job(run="2"))
    assert "telemetry" in first_line(rig, make_job("another", run="2"))
    assert passing_shapes(rig.facts, make_job())
    assert not passing_shapes(rig.facts, make_job("another"))


def test_failing_runs_teach_nothing():
    rig = pipeline_rig()
    run_job(rig, make_job(), NOISE, 1)
    assert not passing_shapes(rig.facts, make_job())


def test_only_recent_passes_count_and_they_expire():
    rig = pipeline_rig()
    run_job(rig, make_job(run="0"), NOISE, 0)
    old = passing_shapes(rig.facts, make_job())
    for run in range(1, RUNS_KEPT + 1):
        run_job(rig, make_job(run=str(run)), "error: the mirror is read-only\n", 0)
    recent = passing_shapes(rig.facts, make_job())
    assert recent
    assert not recent & old
    rig.wait(FORGET_SECONDS)
    assert not passing_shapes(rig.facts, make_job())
