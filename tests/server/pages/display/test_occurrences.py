from httpx import URL
from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import FailureSet
from firstfault.server.pages.display.occurrences import occurrence
from firstfault.sinks.clickhouse.occurrences import Subject
from tests.support.runners import Command, diagnosis_rig, make_job
from tests.support.tool_outputs import pytest_output


def test_each_failed_test_leads_to_its_own_error_though_it_has_no_finding():
    rig, output = diagnosis_rig(), pytest_output(*((f"test_{n}", f"KeyError: 'k{n}'") for n in range(60)))
    command = Command(rig, make_job())
    command.print(output)
    command.exit(1)
    job = rig.last(Verdict)
    found = [occurrence(Subject(job.repo, "test", test), job) for test in job.failed_tests]
    lines = [output.splitlines()[int(URL(one.path).params["line"]) - 1] for one in found]
    assert lines == [f"E       KeyError: 'k{n}'" for n in range(60)]
    assert found[-1].finding is None and found[-1].text == "KeyError: 'k59'"

    led = next(one for one in found if one.finding)
    assert occurrence(Subject(job.repo, "signature", led.finding.signature), job).test == led.test
    from_0_1_0 = replace(job, failures=FailureSet())
    assert URL(occurrence(Subject(job.repo, "test", led.test), from_0_1_0).path).path == "/test/line"
