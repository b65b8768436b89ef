"""The rig refuses any state that is larger than a processor may keep."""

from firstfault.core.events.jobs import JobReported
from firstfault.core.events.verdicts import Verdict
from tests.support.runners import Text, make_job, pipeline_rig


def test_many_ranks_that_print_the_same_failed_tests_fit_one_job():
    rig, job = pipeline_rig(), make_job()
    tests = [f"tests/test_attention.py::test_forward[{'large-' * 20}{number}]" for number in range(100)]
    ranks = [Text(rig, job, "rank", rank=rank, source=f"workerlog.{rank}") for rank in range(24)]
    rig.send(JobReported(at=rig.now, job=job, result="failure", streams=tuple(r.stream.id for r in ranks)))
    for rank in ranks:
        rank.print("".join(f"FAILED {test} - assert 0\n" for test in tests)).end()
    verdict = rig.last(Verdict)
    assert (verdict.settled, list(verdict.failed_tests)) == (True, tests)
    assert verdict.findings[0].category == "test_failure"
