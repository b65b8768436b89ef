"""Reads what a test runner prints about its failed tests."""

from firstfault.streams.diagnose.failures import formats
from firstfault.streams.diagnose.failures.state import (
    Failures,
    add_failure,
    begin_traceback,
    end_traceback,
    of_line,
    tool_failed,
    tool_finished,
)
from firstfault.streams.diagnose.failures.tracebacks import MAX_TEXT
from firstfault.streams.diagnose.tests import pytest_lines
from firstfault.streams.diagnose.tests.pytest_lines import FAILURE_LISTS

MAX_MESSAGE_LINES = 12


def read_report(state: Failures, line: str, number: int) -> bool:
    """Read a line that opens or closes a part of a Python test runner's report."""
    title, is_rerun_list = pytest_lines.TITLE.match(line), state.listing.startswith("rerun")
    if pytest_lines.TOTALS.match(line) or line.startswith("FAILED ("):
        state.current.stated = max(state.current.stated, pytest_lines.failed_count(line))
        tool_finished(state, line, number)
    elif title:
        end_traceback(state, number - 1)
        state.listing, state.finished = title[1], ""
    elif state.listing and formats.PYTEST_PLUGIN.match(line):
        # A plugin can fail the session in any words, so they count like what follows the runner.
        end_traceback(state, number - 1)
        state.finished = line[:MAX_TEXT]
    elif heading := pytest_lines.HEADING.match(line):
        if not pytest_lines.heads_a_failure(line, state.listing):
            return False
        begin_traceback(state, "test", heading["name"], number)
    elif is_rerun_list and (rerun := formats.PYTEST_RERUN.match(line)):
        begin_traceback(state, "retried", rerun[1], number)
    elif is_rerun_list and formats.END_OF_RERUN.match(line):
        end_traceback(state, number - 1)
    elif state.listing not in FAILURE_LISTS and (heading := formats.UNITTEST_HEADING.match(line)):
        begin_traceback(state, "test", heading[1], number)
    elif formats.PYTEST_STOP.match(line):
        add_failure(state, of_line("stop", line.strip("! "), number))
    elif not state.traceback and (summary := formats.PYTEST_SUMMARY.match(line)):
        # It says less than a traceback does, and is cut to the terminal's width.
        if not state.current.tracebacks and summary[2] and not summary[2].endswith("..."):
            begin_traceback(state, "test", summary[1], number).add(summary[2], number)
            end_traceback(state, number, counted=False)
        tool_failed(state)
    else:
        return False
    return True


def read_traceback(state: Failures, line: str, number: int) -> bool:
    traceback = state.traceback
    if traceback is None or line.startswith("FAIL Required"):  # pytest-cov's, which follows the last one
        return False
    if traceback.kind != "error":
        if line.startswith("UNEXPECTED SUCCESS") or (line.startswith("ERROR: ") and not traceback.ended):
            return False
        traceback.read(line, number)
        return True
    is_over = number - traceback.first_line > MAX_MESSAGE_LINES or formats.MESSAGE_BELOW.search(line)
    if is_over or formats.END_OF_MESSAGE.match(line) or formats.FINISHED.match(line):
        end_traceback(state, number - 1)
        return False
    traceback.add(line, number)
    return True
