import ast
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firstfault.core.errors import InputError
from firstfault.core.events import codec
from firstfault.core.events.test_results import JUnitResults
from firstfault.core.identity import Stream
from firstfault.producers.files.junit import parser
from firstfault.producers.files.junit.events import redacted, report_events
from firstfault.producers.files.junit.parser import JUnitCase, parse
from firstfault.producers.files.junit.report import read_report
from firstfault.server.api.event_checks import checked_event
from tests.support.agent import JOB
from tests.support.flakes import case, failure, suite

TOKEN = "ghp_" + "a1B2" * 9


def read(text, secrets=()):
    return read_report([text.encode() if isinstance(text, str) else text], "r.xml", secrets)


def outcomes(text):
    return {test: (result.outcome, result.tries) for test, result in read(text).results.items()}


def events_of(*texts):
    return list(report_events(map(read, texts), JOB, Stream("tests", "rank"), 1.0))


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([case("t")], ("passed", 1)),
        ([case("t", "<skipped/>")], ("skipped", 1)),
        ([case("t", "<skipped/><failure/><error/>")], ("failed", 1)),
        (['<testcase classname="a.Sum" name="t" status="disabled"/>'], ("skipped", 1)),
        ([case("t", "<flakyFailure/><flakyError><stackTrace>no</stackTrace></flakyError>")], ("flaky", 3)),
        ([case("t", failure() + "<rerunFailure/><rerunError/>")], ("failed", 3)),
        ([case("t", failure()), case("t", failure()), case("t")], ("flaky", 3)),
        ([case("t", failure()), case("t", failure())], ("failed", 2)),
        ([case("t", failure()), case("t", "<skipped/>")], ("failed", 2)),
        # Rows of data that share a name are not tries: nobody tries again after a pass.
        ([case("t"), case("t", failure()), case("t")], ("failed", 1)),
        ([case("t"), case("t")], ("passed", 1)),
        ([case("t", "<system-out><failure/></system-out>")], ("passed", 1)),
    ],
)
def test_a_test_has_one_result_however_it_is_listed(cases, expected):
    assert outcomes(suite(*cases)) == {"a.Sum.t": expected}
    assert len(read(suite(*cases)).failures) == (expected[0] == "failed")


def test_a_pass_of_another_test_or_configuration_undoes_no_failure():
    failed, passed = case("t", failure()), case("t")
    assert outcomes(f"<testsuites>{suite(failed)}{suite(passed)}</testsuites>") == {"a.Sum.t": ("failed", 1)}
    assert (
        outcomes(f'<testsuites name="jest tests">{suite(failed, passed)}</testsuites>')["a.Sum.t"][0]
        == "failed"
    )
    summary = events_of(suite(failed), suite(passed), suite(failed))[-1]
    assert (summary.failed, summary.retried, len(summary.failures), summary.tests) == (("a.Sum.t",), (), 1, 1)


def test_pytests_reruns_are_the_cases_that_it_does_not_count():
    flaky, bad = case("test_a", classname="t", time="2"), case("test_b", classname="t")
    cases = flaky, bad, flaky, case("test_b", failure(), "t"), case("test_b", "<error/>", "t"), flaky
    report = read(suite(*cases, name="pytest", attributes='tests="3"'))
    assert [(r.test, r.outcome, r.tries, r.retry_seconds) for r in report.results.values()] == [
        ("t.py::test_a", "flaky", 3, 4.0),
        ("t.py::test_b", "failed", 2, 1.0),
    ]
    assert outcomes(suite(flaky, flaky, name="pytest", attributes='tests="2"')) == {
        "t.py::test_a": ("passed", 1)
    }


@pytest.mark.parametrize(
    ("runner", "attributes", "expected"),
    [
        (
            "pytest",
            'classname="tests.test_a.TestA.In" name="test_b[1.5]"',
            "tests/test_a.py::TestA::In::test_b[1.5]",
        ),
        (
            "pytest",
            'classname="t.Test_io.case" name="test_b" file="t\\Test_io.py"',
            "t/Test_io.py::case::test_b",
        ),
        ("pytest", 'classname="t.test_a.TestA" name="test_b" file="t/base.py"', "t/test_a.py::TestA::test_b"),
        ("ctest", 'classname="conv" name="conv"', "conv"),
        ("mocha", 'classname="adds" name="Sum adds"', "Sum adds"),
        ("jest", 'classname="The sum" name="adds&#10;up"', "The sum › adds up"),
        ("junit", 'classname="Sum" name="testSums"', "Sum.testSums"),
    ],
)
def test_ids_are_what_the_runner_prints(runner, attributes, expected):
    assert list(outcomes(suite(f"<testcase {attributes}/>", name=runner))) == [expected]


@pytest.mark.parametrize(
    ("inside", "line", "text"),
    [
        (failure("boom&\nmore", "\n\nat a.Sum"), 2, "boom&"),
        ("<failure>\n\n  &#27;[31mError: no&#27;[0m\n at x</failure>", 4, "Error: no"),
        (
            failure("failed", "Traceback (most recent call last):\n  File x\nKeyError: 3\nnote"),
            4,
            "KeyError: 3",
        ),
        (failure("", "E   OSError: a\n\ndef f():\nE   assert 1\nE    + where\n\nt.py:3"), 5, "E   assert 1"),
        ('<failure message=""/>\n<system-out>boom</system-out>', 3, "boom"),
        ("<failure>SumTest::t\nFailed asserting that 1 is 2</failure>", 3, "Failed asserting that 1 is 2"),
        (failure("def f(): > assert 1 E assert 1", "def f():\nE   assert 1"), 3, "E   assert 1"),
        ("<failure/>", 2, "The test failed, and the report does not say why."),
    ],
)
def test_a_failure_cites_its_telling_line(inside, line, text):
    (found,) = read(suite(case("t", inside))).failures
    assert (found.line, found.text, found.lines[0]) == (line, text, 2)


def test_failures_that_name_no_test_still_fail():
    for text in (suite("<testcase><error/></testcase>"), suite(attributes='tests="4" errors="1"')):
        summary = events_of(text)[-1]
        assert (summary.result, summary.failed, len(summary.failures)) == ("failure", (), 1)
    assert events_of(suite())[-1].result == "unknown"


@pytest.mark.parametrize(
    ("time", "seconds"), [("1,234.5", 1234.5), ("0,5", 0.5), ("nan", 0), ("-1", 0), ("x", 0)]
)
def test_times_as_runners_write_them(time, seconds):
    assert read(suite(case("t", time=time))).results["a.Sum.t"].seconds == seconds


SAMPLE = '<?xml version="1.0" encoding="UTF-8"?>\n' + suite(
    case("求和", "<failure>&#27;[1m结果不对&#x0;\x07 &amp; 更多\nat x</failure>"), case("ok")
)


@pytest.mark.parametrize(
    "data",
    [
        *(SAMPLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "gbk")),
        SAMPLE.replace("UTF-8", "GBK").encode("gbk"),
        SAMPLE.replace("UTF-8", "utf-16").encode(),
        SAMPLE.replace("UTF-8", "base64").encode(),
        SAMPLE.replace("\n", "\r\n").encode() + b"\x1a",
        SAMPLE.replace("?>", '?><!DOCTYPE testsuite SYSTEM "junit.dtd">').encode(),
    ],
)
def test_a_report_saved_another_way_reads_the_same(data):
    assert read(data) == read(SAMPLE)
    assert read(data).failures[0].text == "结果不对 & 更多"


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("UTF-8", "cp1252", "Größe"),
        ("ISO-8859-1", "utf-8", "Größe"),
        ("ISO-8859-2", "iso-8859-2", "Błąd"),
        ("Shift_JIS", "shift_jis", "失敗しました"),
    ],
)
def test_the_bytes_outrank_the_declaration_which_outranks_a_guess(declared, encoding, text):
    report = f'<?xml version="1.0" encoding="{declared}"?>' + suite(case("t", f"<failure>{text}</failure>"))
    assert read(report.encode(encoding)).failures[0].text == text


@settings(max_examples=50)
@given(st.sets(st.integers(1, len(SAMPLE.encode()))))
def test_block_boundaries_change_nothing(cuts):
    data, edges = SAMPLE.encode(), [0, *sorted(cuts), None]
    assert read_report([data[a:b] for a, b in pairwise(edges)], "r.xml") == read(SAMPLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("\n\n" + SAMPLE[:-20], "is cut short at line 7"),
        ("<suites/>", "is not a JUnit report: its root is <suites>"),
        (suite("<a></b>"), "is not valid XML: mismatched tag at line 2"),
        ('<!DOCTYPE t [<!ENTITY a "b">]>' + suite(case("t", "&a;")), "has a DOCTYPE with declarations"),
        ('<!DOCTYPE t [<!ENTITY a SYSTEM "other.txt">]>' + suite(), "has a DOCTYPE with declarations"),
        ("<testsuite>" * 101, "nests elements over 100 deep"),
    ],
)
def test_anything_else_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=f"^r.xml {cause}"):
        read(text)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_TAG_BYTES", "MAX_CASES"])
def test_size_is_bounded(monkeypatch, limit):
    monkeypatch.setattr(parser, limit, 50)
    with pytest.raises(InputError, match="over 50 "):
        read("<testsuite>" + case("t") * 51 + '<testcase name="' + "x" * 100)


@pytest.mark.parametrize("many", ['<testsuite errors="1"/>' * 50, f"<testcase>{'<rerun/>' * 50}</testcase>"])
def test_suites_and_tries_count_as_cases(monkeypatch, many):
    monkeypatch.setattr(parser, "MAX_CASES", 50)
    with pytest.raises(InputError, match="over 50 "):
        read(f"<testsuite>{many}</testsuite>")


def test_secrets_go_from_messages_and_names_before_anything_is_cut():
    secret = "correct-horse-battery"
    inside = failure("x" * 490 + f" {secret}", f"sent {secret}\n" + "y" * 490 + f" {TOKEN}")
    report = read(suite(case(f"t[{'z' * 380} {secret}]", inside), case(f"u[{TOKEN}]")), [secret])
    assert not re.search("correct|ghp_", repr(report))
    assert "sent ***" in report.failures[0].excerpt


def test_secrets_are_removed_again_from_events(monkeypatch):
    with monkeypatch.context() as careless:
        for module in ("cases", "report"):
            careless.setattr(
                f"firstfault.producers.files.junit.{module}.redact_lines", lambda lines, _: lines
            )
        events = events_of(suite(case(TOKEN, failure(TOKEN, TOKEN))))
    assert all(TOKEN in repr(event) and TOKEN not in repr(redacted(event)) for event in events)


def test_a_huge_report_makes_events_that_the_server_takes():
    cases = [case(f"{n}{'长' * 900}", failure("错" * 3000, "误\n" * 900)) for n in range(400)]
    *parts, summary = events = events_of(suite(*cases, *(case(f"t{n}") for n in range(12_000))))
    assert [checked_event(codec.encode(event)) for event in events] == events
    assert all(isinstance(part, JUnitResults) for part in parts)
    assert sum(len(part.results) for part in parts) == summary.tests == 12_400


def test_the_corpus_is_read_as_its_publisher_reads_it(shared):
    reports = sorted((shared / "corpus/junit").rglob("*.xml"))
    assert len(reports) > 40
    for path in reports:
        blocks = [path.read_bytes()]
        if path.with_suffix(".exception").exists():
            with pytest.raises(InputError):
                read_report(blocks, path.name)
            continue
        cases = [item for item in parse(blocks, path.name) if isinstance(item, JUnitCase) and item.name]
        results = read_report(blocks, path.name).results.values()
        assert not any(result.outcome == "flaky" for result in results), path
        if path.with_suffix(".results").exists():
            published = published_cases(path.with_suffix(".results"))
            assert sorted((c.classname, c.name, outcome_of(c)) for c in cases) == sorted(published), path
            assert sorted(one.outcome for one in results) == sorted(one[2] for one in set(published)), path


def outcome_of(case):
    return "failed" if case.failed else "skipped" if case.skipped else "passed"


def published_cases(path):
    """The file is Python's own notation for the publisher's objects."""
    outcomes = {"success": "passed", "failure": "failed", "error": "failed"}
    (cases,) = (
        field.value for field in ast.parse(path.read_text()).body[0].value.keywords if field.arg == "cases"
    )
    fields = [{field.arg: ast.literal_eval(field.value) for field in case.keywords} for case in cases.elts]
    return [(f["class_name"] or "", f["test_name"], outcomes.get(f["result"], "skipped")) for f in fields]


@pytest.mark.parametrize("tag", ["error", "failure"])
@pytest.mark.parametrize("cases", [[], [case("adds")]])
def test_a_suite_that_failed_outside_its_cases_is_a_failed_test(tag, cases):
    said = "java.lang.ClassNotFoundException: a.Db"
    own = f'<{tag} message="a.Db">{said}\n\tat a.Sum.setUp(Sum.java:9)</{tag}><system-out>bye</system-out>'
    report = read(suite(own, *cases, name="a.Sum"))
    assert [(one.test, one.text) for one in report.failures] == [("a.Sum", said)]
    assert [result.outcome for result in report.results.values()] == ["failed", *["passed"] * len(cases)]
    assert "bye" not in "".join(report.failures[0].excerpt)
