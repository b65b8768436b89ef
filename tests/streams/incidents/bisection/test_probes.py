import pytest

from firstfault.core.events.verdicts import Verdict
from firstfault.streams.incidents.bisection.probes import probe_of
from tests.support.runners import diagnosis_rig, make_job, run_job

COMPILE_ERROR = "kernels/x.c:3:5: error: unknown type name 'tensor'"


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (COMPILE_ERROR, COMPILE_ERROR),
        ("FAILED tests/test_a.py::test_b - assert 3 == 4", "tests/test_a.py::test_b: assert 3 == 4"),
    ],
)
def test_a_fault_names_its_file_or_test_once(output, text):
    rig = diagnosis_rig()
    run_job(rig, make_job(), output + "\n", 1)
    assert [fault.text for fault in probe_of(rig.last(Verdict), "a" * 40).faults] == [text]
