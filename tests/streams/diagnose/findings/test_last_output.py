import pytest

from firstfault.streams.diagnose.findings import surroundings
from firstfault.streams.diagnose.findings.last_output import STOP
from firstfault.streams.diagnose.passages import Passage

LINES = ["setup", "one", "", "two", " 10%\r 55%", "  ", "waiting", STOP, "Post job cleanup."]


@pytest.mark.parametrize("size", [1, 2, 3, len(LINES)])
def test_the_last_lines_with_text_are_kept_however_the_log_is_cut(size):
    state = surroundings.Surroundings()
    for first in range(0, len(LINES), size):
        text = "".join(f"{line}\n" for line in LINES[first : first + size])
        surroundings.feed(state, Passage(0, None, first + 1, text.encode()))
    assert state.last_output.lines == ["one", "two", " 55%", "waiting"]
