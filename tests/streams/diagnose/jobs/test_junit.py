import pytest

from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Step, Stream
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import read_report
from tests.support.flakes import case, failure, suite
from tests.support.runners import Command, finish, import_log, make_job, pipeline_rig

JOB = make_job()
SUREFIRE = """\
[ERROR] adds(a.Sum)  Time elapsed: 0.1 s  <<< FAILURE!
java.lang.AssertionError: expected 1, got 2
\tat a.Sum.adds(Sum.java:9)
"""


@pytest.fixture
def rig():
    return pipeline_rig()


def events_of(rig, *texts, step=None):
    reports = [read_report([text.encode()], f"{number}.xml") for number, text in enumerate(texts)]
    return list(report_events(reports, JOB, Stream(f"tests of {step}", "rank", "0.xml", step), rig.now))


def run(rig, output, exit_code, *texts, step=None):
    command, events = Command(rig, JOB, step).print(output), events_of(rig, *texts, step=step)
    rig.send(*events)
    command.exit(exit_code, streams=(events[-1].stream.id,))
    return rig.last(Verdict)


def test_a_test_in_both_the_log_and_the_report_counts_once(rig):
    verdict = run(
        rig, SUREFIRE, 1, suite(case("adds", failure()), case("divides", failure("by zero")), case("ok"))
    )
    assert (verdict.failed_tests, verdict.tests_reported) == (("a.Sum.adds", "a.Sum.divides"), 3)
    assert [f.text for f in verdict.findings if f.rule == "junit.failed"] == ["by zero"]
    assert any("adds" in f.cause.en for f in verdict.findings)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("rspec ./spec/sum_spec.rb:4 # adds up\n", ("a.Sum.adds",)),
        (SUREFIRE + "--- FAIL: TestOther (0s)\n", ("a.Sum.adds", "TestOther")),
    ],
)
def test_the_log_adds_only_the_tests_that_the_report_lacks(rig, output, expected):
    assert run(rig, output, 1, suite(case("adds", failure()))).failed_tests == expected


def test_a_report_alone_gives_each_of_many_tests_its_whole_message(rig):
    cases = (
        case(f"t{n}", f"<failure>Not equal:\n  size {n}\n\tat a.Sum(Sum.java:9)</failure>") for n in range(60)
    )
    failures = run(rig, "", 1, suite(*cases)).failures
    assert failures.whole
    assert {test.subject: test.values for test in failures.members} == {
        f"a.Sum.t{n}": (n,) for n in range(60)
    }


def test_the_cis_own_log_does_not_repeat_a_report_that_was_sent_live(rig):
    run(rig, SUREFIRE, 1, suite(case("adds", failure())), step="tests")
    import_log(rig, JOB, SUREFIRE, result="failure", steps=(Step("Run mvn", "failure"),))
    verdict = rig.last(Verdict)
    assert verdict.failed_tests == ("a.Sum.adds",)
    assert [step.name for step in verdict.steps] == ["Run mvn"]
    assert "junit.failed" not in [finding.rule for finding in verdict.findings]


def test_a_retry_that_only_the_report_knows_is_no_failure(rig):
    verdict = run(rig, SUREFIRE, 1, suite(case("adds", "<flakyFailure/>")))
    assert (verdict.failed_tests, verdict.retried_tests) == ((), ("a.Sum.adds",))


def test_a_retry_that_only_the_log_knows_counts(rig):
    log = "1/1 Test #1: net ..***Failed 0.1 sec\n    Test #1: net ..   Passed 0.1 sec\n"
    assert run(rig, log, 0, suite(case("net", classname="net"))).retried_tests == ("net",)


def test_each_finding_cites_its_own_file_and_their_number_is_bounded(rig):
    verdict = run(rig, "\n", 1, *(suite(case(f"t{n}", failure())) for n in range(300)))
    sources = {stream.id: stream.source for stream in verdict.streams}
    cited = [(sources[f.stream], f.line) for f in verdict.findings if f.category == "test_failure"]
    assert sorted(cited) == sorted((f"{n}.xml", 2) for n in range(20))
    assert (len(verdict.failed_tests), verdict.settled) == (300, True)


def test_the_job_waits_for_its_report_and_a_repeat_changes_nothing(rig):
    events = events_of(
        rig, suite(case("adds", failure("RuntimeError: CUDA out of memory. Tried to allocate 2 GiB")))
    )
    Command(rig, JOB).exit(1, streams=(events[-1].stream.id,))
    assert not rig.last(Verdict).settled
    rig.send(*events)
    verdict = rig.last(Verdict)
    rig.send(*events)
    assert rig.last(Verdict) == verdict
    assert (verdict.settled, verdict.findings[0].category) == (True, "gpu_oom")


def test_the_commands_exit_status_outranks_its_report(rig):
    verdict = run(rig, "done\n", 0, suite(case("adds", failure())))
    assert (verdict.result, [f.role for f in verdict.findings]) == ("success", ["forgiven"])


def test_the_tests_of_a_knock_on_are_marked():
    rig = pipeline_rig('[diagnosis.depends_on]\nload = ["save"]')
    run(rig, "\n", 1, suite(case("saves", failure())), step="save")
    run(rig, "\n", 1, suite(case("loads", failure("no such model"))), step="load")
    finish(rig, JOB)
    verdict = rig.last(Verdict)
    assert (set(verdict.failed_tests), verdict.knock_on_tests) == (
        {"a.Sum.saves", "a.Sum.loads"},
        ("a.Sum.loads",),
    )
