"""Reads what a test runner prints about its failed tests."""

from firstfault.core.text.regexes import lazy_regex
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

MAX_MESSAGE_LINES = 12
_FAILED_COUNT = lazy_regex(r"(?:^|= |, )(\d{1,9}) failed\b")


def read_report(state: Failures, line: str, number: int) -> bool:
    """Read a line that opens or closes a part of a Python test runner's report."""
    title, is_rerun_list = formats.PYTEST_LIST.match(line), state.listing.startswith("rerun")
    if formats.PYTEST_TOTALS.match(line) or line.startswith("FAILED ("):
        state.current.stated = max(state.current.stated, *map(int, _FAILED_COUNT.findall(line)), 0)
        tool_finished(state, line, number)
    elif title:
        end_traceback(state, number - 1)
        state.listing, state.finished = title[1], ""
    elif state.listing and formats.PYTEST_PLUGIN.match(line):
        # A plugin can fail the session in any words, so they count like what follows the runner.
        end_traceback(state, number - 1)
        state.finished = line[:MAX_TEXT]
    elif heading := formats.PYTEST_HEADING.match(line):
        if state.listing not in ("FAILURES", "ERRORS") and not line.startswith("―"):
            return False
        begin_traceback(state, "test", heading[1], number)
    elif is_rerun_list and (rerun := formats.PYTEST_RERUN.match(line)):
        begin_traceback(state, "retried", rerun[1], number)
    elif is_rerun_list and formats.END_OF_RERUN.match(line):
        end_traceback(state, number - 1)
    elif state.listing not in ("FAILURES", "ERRORS") and (heading := formats.UNITTEST_HEADING.match(line)):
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
