import os
from itertools import count

import pytest

from firstfault.producers.agent.reports import Reports
from tests.support.agent import CONSOLE, JOB
from tests.support.flakes import case, failure, suite


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, test):
    path.write_text(suite(case(test, failure("the key is open-sesame"))))


def test_only_what_the_command_wrote_is_sent(tmp_path):
    for name in ("stale", "moved", "rewritten"):
        write(tmp_path / f"{name}.xml", name)
        os.utime(tmp_path / f"{name}.xml", (1, 1))
    reports = Reports(["*.xml", "**/*.xml"])
    (tmp_path / "moved.xml").rename(tmp_path / "archived.xml")
    for name in ("new", "rewritten"):
        write(tmp_path / f"{name}.xml", name)
    events, streams, warning = reports.collect(JOB, CONSOLE, ["open-sesame"], 1.0)
    assert (events[-1].failed, streams, warning) == (
        ("a.Sum.new", "a.Sum.rewritten"),
        ("console-junit",),
        None,
    )
    assert {(f.source, f.text) for f in events[-1].failures} == {
        ("new.xml", "the key is ***"),
        ("rewritten.xml", "the key is ***"),
    }


def test_a_broken_report_costs_only_itself(tmp_path):
    reports = Reports(["*.xml"])
    (tmp_path / "a.xml").write_text("<testsuite>")
    write(tmp_path / "b.xml", "b")
    events, _, warning = reports.collect(JOB, CONSOLE, [], 1.0)
    assert events[-1].failed == ("a.Sum.b",)
    assert warning.startswith("1 of 2 JUnit report(s) not sent: a.xml is cut short")


def test_reading_never_holds_up_the_job_for_long(tmp_path):
    reports = Reports(["*.xml"], clock=count(step=1.5).__next__)
    for name in "ab":
        write(tmp_path / f"{name}.xml", name)
    events, _, warning = reports.collect(JOB, CONSOLE, [], 1.0)
    assert events[-1].failed == ("a.Sum.a",)
    assert "no time to read b.xml" in warning


def test_a_pattern_that_finds_nothing_is_pointed_out():
    assert "matched no file" in Reports(["*.xml"]).collect(JOB, CONSOLE, [], 1.0).warning
    assert Reports().collect(JOB, CONSOLE, [], 1.0) == ([], (), None)
