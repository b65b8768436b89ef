"""The log viewer in Chromium, on logs that grow while they are read."""

from itertools import count

import pytest

from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Run
from firstfault.core.links import log_path
from tests.support.clickhouse_events import chunk, finding, verdict
from tests.support.incidents import REPO
from tests.support.pages import served_pages

_runs = count(1)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    with served_pages(tmp_path_factory.mktemp("pages")) as served:
        yield served


class Log:
    def __init__(self, pages, lines, failing_line=None, result="running"):
        self.pages, self.run, self.lines = pages, Run(REPO, str(next(_runs))), 0
        found = (finding(line=failing_line, lines=(failing_line, failing_line)),) if failing_line else ()
        streams = (StreamSummary(id="console", kind="console", lines=lines),)
        job = {"result": result, "settled": result != "running", "streams": streams, "findings": found}
        pages.write(verdict(run=self.run, **job))
        self.path = log_path(self.run, "console")
        self.grow(lines)

    def grow(self, lines):
        numbers = range(self.lines + 1, self.lines + lines + 1)
        text = "".join("needle\n" if number % 700 == 0 else f"line {number}\n" for number in numbers)
        self.pages.write(chunk(text.encode(), line=numbers[0], run=self.run))
        self.lines += lines


def wait_to_see(tab, line):
    tab.wait_for_function(
        """id => {
            const [box, frame] = [id, "log"].map((x) => document.getElementById(x)?.getBoundingClientRect());
            return box && frame.top <= box.top && box.bottom <= frame.bottom;
        }""",
        arg=f"L{line}",
    )


def wait_for_total(tab, log):
    tab.locator(".toolbar", has_text=f"of {log.lines:,}").wait_for()


def scroll(tab, top):
    tab.eval_on_selector("#log", "(log, top) => log.scrollTop = top", top)


def test_a_running_log_follows_its_end(pages, visit, hurried):
    log = Log(pages, 600)
    tab = visit(log.path)
    log.lines += 3
    log.grow(1)
    wait_to_see(tab, 604)
    assert tab.inner_text(".gap") == "3 lines missing"
    assert tab.inner_text("#end") == "Following"


def test_it_follows_past_a_failing_line_and_stays_where_the_reader_scrolls(pages, visit, hurried):
    log = Log(pages, 300, failing_line=100)
    tab = visit(log.path)
    wait_to_see(tab, 100)
    assert tab.inner_text("#end") == "Follow"
    scroll(tab, 10**6)
    for lines in (50, 900):
        log.grow(lines)
        wait_to_see(tab, log.lines)

    scroll(tab, 1_007)
    place = tab.locator("#L810").bounding_box()
    log.grow(900)
    wait_for_total(tab, log)
    assert tab.locator("#L810").bounding_box() == place
    assert (tab.inner_text("#end"), tab.inner_text(".gap")) == ("Follow", "900 later lines")

    with tab.expect_navigation():
        tab.click("#end")
    log.grow(20)
    wait_to_see(tab, log.lines)


def test_a_line_that_was_asked_for_stays_in_view(pages, visit, hurried):
    log = Log(pages, 300)
    tab = visit(log.path + "&line=299")
    log.grow(100)
    wait_for_total(tab, log)
    wait_to_see(tab, 299)


def test_each_button_reaches_the_line_that_it_names(pages, visit):
    tab = visit(Log(pages, 2_000, failing_line=100, result="failure").path)
    for button, line in (("End", 2_000), ("Earlier", 1_500), ("Start", 1), ("Later", 501)):
        with tab.expect_navigation():
            tab.get_by_role("link", name=button, exact=True).click()
        wait_to_see(tab, line)


def test_it_goes_on_while_one_types_and_says_when_a_selection_holds_it(pages, visit, hurried):
    log = Log(pages, 100)
    tab = visit(log.path)
    tab.get_by_label("Search the whole log").click()
    tab.keyboard.type("nedle")
    for _ in "dle":
        tab.keyboard.press("ArrowLeft")
    log.grow(5)
    wait_to_see(tab, 105)
    tab.keyboard.type("e")
    assert tab.get_by_label("Search the whole log").input_value() == "needle"

    tab.locator("#L104 samp").dblclick()
    tab.get_by_text("Updates are paused").wait_for()
    log.grow(5)
    tab.evaluate("getSelection().removeAllRanges()")
    wait_to_see(tab, 110)
    assert tab.locator("#paused").is_hidden()


def test_a_lines_anchor_outlasts_the_sign_in(pages, visit):
    tab = visit(Log(pages, 2_000, failing_line=1_900, result="failure").path + "#L123")
    wait_to_see(tab, 123)


def test_next_and_previous_go_round_the_matches(pages, visit):
    tab = visit(Log(pages, 2_200, result="failure").path)
    tab.get_by_label("Search the whole log").fill("needle")
    for key, match in (("Enter", 1), ("Enter", 2), ("n", 3), ("n", 1), ("N", 3), ("Enter", 2)):
        with tab.expect_navigation():
            tab.keyboard.press(key)
        wait_to_see(tab, match * 700)
        assert tab.inner_text(".matches [role=status]") == f"{match} of 3 matching lines"
