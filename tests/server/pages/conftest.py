"""Each module has its own `pages`."""

import pytest

from tests.support.gate_api import TOKENS


@pytest.fixture
def visit(pages, tab):
    """Open a page by way of the sign-in."""

    def open_page(path, token="read"):
        tab.goto(pages.url + path)
        tab.get_by_label("Token").fill(TOKENS[token])
        with tab.expect_navigation():
            tab.get_by_role("button", name="Sign in").click()
        return tab

    return open_page


@pytest.fixture
def hurried(tab):
    """A live page asks for news ten times as often. Playwright's own clock would outlast the test."""
    tab.add_init_script("{ const wait = setTimeout; setTimeout = (wake, ms) => wait(wake, ms / 10); }")
