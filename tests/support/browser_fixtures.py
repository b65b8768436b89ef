"""Chromium, found on PATH and driven by Playwright."""

import pytest

from tests.support.programs import program

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)


# Playwright keeps an event loop running in this thread, which must not outlast the module.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = program("chromium", "chromium-browser")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET.split()) as chromium,
    ):
        yield chromium


@pytest.fixture(scope="module")
def browser_context(browser):
    with browser.new_context() as context:
        context.set_default_timeout(90_000)
        yield context


@pytest.fixture
def tab(browser_context):
    """A page that fails its test if a script errs or opens a dialog, or if the policy refuses anything."""
    browser_context.clear_cookies()
    complaints = []
    with browser_context.new_page() as page:
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on(
            "console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text)
        )
        yield page
    assert not complaints
