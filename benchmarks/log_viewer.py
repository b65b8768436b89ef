"""The log viewer on one log of a million lines: the server's time for a page, then Chromium's to show it."""

import random
import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.store import timed
from firstfault.core.events.verdicts import StreamSummary
from firstfault.core.identity import Run
from firstfault.core.links import log_path
from tests.support.browser_fixtures import QUIET
from tests.support.clickhouse_events import chunk, finding, verdict
from tests.support.gate_api import bearer
from tests.support.incidents import REPO
from tests.support.pages import Pages, served_pages

RUN = Run(REPO, "1")
LINES, FAILING_LINE, BATCH = 1_000_000, 700_000, 50_000
REPEATS = 5


def fill(pages: Pages) -> None:
    chance, size = random.Random(0), 0
    for first in range(1, LINES, BATCH):
        lines = (
            f"\x1b[32m[INFO]\x1b[0m global_step: {n}, loss: {chance.random():.8f}, lr: {chance.random():.3e}"
            + (" CUDA out of memory\n" if n == FAILING_LINE else " speed: 3.1 steps/s\n")
            for n in range(first, first + BATCH)
        )
        pages.write(piece := chunk("".join(lines).encode(), first, RUN))
        size += len(piece.data)
    streams = (StreamSummary(id="console", kind="console"),)
    pages.write(verdict(run=RUN, settled=True, streams=streams, findings=(finding(line=FAILING_LINE),)))
    pages.store.query("SYSTEM STOP MERGES")  # their CPU time would count as the page's
    print(f"{LINES:,} coloured lines, {size / 1e6:.0f} MB. Medians of {REPEATS}:")


def measure_server(pages: Pages) -> None:
    for name, path in {
        "open at the failing line": log_path(RUN, "console"),
        "open at the last line": log_path(RUN, "console", LINES),
        "search for a rare string": log_path(RUN, "console", q="out of memory"),
        "search for a string on every line": log_path(RUN, "console", q="global_step"),
    }.items():
        page = pages.get(path).raise_for_status()
        assert "chosen" in page.text
        times = []
        for _ in range(REPEATS):
            pages.store.query("SYSTEM DROP QUERY CONDITION CACHE")  # it remembers where a string was not
            times.append(timed(partial(pages.get, path)))
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: {wall:.3f} s, {cpu:.3f} CPU s, {len(page.content) / 1e3:.0f} KB")


def measure_browser(pages: Pages, program: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET.split())
        tab, times = browser.new_page(extra_http_headers=bearer("read")), []
        for _ in range(REPEATS):
            start = time.perf_counter()
            tab.goto(pages.url + log_path(RUN, "console"))
            tab.locator(f"#L{FAILING_LINE}.chosen").wait_for()
            times.append(time.perf_counter() - start)
    print(f"until Chromium shows the failing line: {statistics.median(times):.3f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, served_pages(Path(folder)) as pages:
        fill(pages)
        measure_server(pages)
        if program := shutil.which("chromium"):
            measure_browser(pages, program)
        else:
            print("The browser's part is skipped, since chromium is not on PATH")


if __name__ == "__main__":
    main()
