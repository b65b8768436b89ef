"""Each user gets an answer in a history of 10,000 runs, from the overview, by clicks and typing alone."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import long_history as story
from tests.support.gate_api import TOKENS
from tests.support.incidents import finding

PATIENCE = 90_000  # milliseconds


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    expect.set_options(timeout=PATIENCE)
    with story.long_history(tmp_path_factory.mktemp("history")) as served:
        yield served


@pytest.fixture
def overview(pages, tab):
    tab.goto(pages.url)
    tab.get_by_label("Token").fill(TOKENS["admin"])
    tab.get_by_role("button", name="Sign in").click()
    expect(tab.get_by_role("link", name="All 10,000 runs")).to_be_visible()
    return tab


def click(where, name):
    where.get_by_role("link", name=name).first.click()


def go_to(tab, name):
    click(tab.get_by_role("navigation", name="Pages"), name)


def find(tab, text):
    tab.get_by_role("searchbox", name="Find").fill(text)
    tab.keyboard.press("Enter")


def expect_line(tab, text):
    expect(tab.locator(".line.chosen")).to_contain_text(text)
    expect(tab.locator(".line.chosen")).to_be_in_viewport()


def test_an_author_finds_why_a_pull_request_is_still_red(overview):
    tab = overview
    find(tab, story.AUTHOR)
    click(tab, f"PR {story.AUTHORS_PR}")
    head, earlier = tab.locator("#pushes > section").nth(0), tab.locator("#pushes > section").nth(1)
    expect(head).to_contain_text(re.compile(r"head.*failed.*KeyError.*1 of 4 jobs failed", re.DOTALL))
    expect(head.get_by_role("link", name="Attempt")).to_have_text(["1 ✕", "2"])
    expect(earlier).to_contain_text(re.compile(r"not the head.*passed", re.DOTALL))
    click(head, f"#{story.AUTHORS_RUN}")
    click(tab, "line 3")
    expect_line(tab, story.AUTHORS_ERROR)


def test_a_reviewer_finds_what_waits_for_approval(overview):
    tab = overview
    find(tab, f"#{story.REVIEWERS_PR}")
    expect(tab.locator("#runs li")).to_contain_text(["1 diverged, 2 drifted"])
    click(tab, f"PR {story.REVIEWERS_PR}")
    gate = tab.locator("#gate")
    expect(gate).to_contain_text(re.compile(r"closed.*Waits for reviewer-a", re.DOTALL))
    expect(gate.locator("tbody a")).to_have_text([story.DIVERGED_CASE, "lora", "dpo"])
    click(gate, story.DIVERGED_CASE)
    expect(tab.locator("#losses")).to_contain_text("diverged")
    tab.locator("#losses .trace").nth(1).wait_for(state="attached")


def test_the_owner_of_ci_follows_the_flakiest_test_to_its_runner_and_its_oldest_line(overview):
    tab = overview
    go_to(tab, "Dashboards")
    click(tab, "Flakiness")
    click(tab.get_by_role("region", name="Flakiest tests"), story.FLAKY_TEST)
    expect(tab.get_by_role("heading", level=1)).to_have_text(story.FLAKY_TEST)
    expect(tab.locator(".stats")).to_contain_text(
        re.compile(rf"Flakes\s*{story.FLAKES}\s*of {story.FLAKES} ")
    )
    expect(tab.locator("#by-runner li").first).to_contain_text(f"{story.FLAKY_RUNNER}50 of")
    click(tab, "Older")
    expect(tab.locator(".pager")).to_contain_text("51 to 60 of 60 occurrences")
    tab.locator("#occurrences .line-of").last.click()
    expect_line(tab, story.FLAKY_ERROR)


def test_the_owner_of_ci_sees_which_commit_broke_main(overview):
    tab = overview
    go_to(tab, "Branch")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("2 of 4 jobs failing")
    first_bad, last_good = story.sha(story.FIRST_BAD)[:7], story.sha(story.FIRST_BAD - 1)[:7]
    expect(tab.locator("#failing .facts a")).to_have_text([first_bad, last_good])
    expect(tab.get_by_role("row").filter(has_text="A began")).to_contain_text(first_bad)
    colours = "all => [...new Set(all.map(a => a.textContent + getComputedStyle(a).backgroundColor))].sort()"
    broken, mended = tab.eval_on_selector_all(".glance [class*=cause-]", colours)
    assert (broken[0], mended[0]) == ("A", "B") and broken[1:] != mended[1:]
    click(tab.locator("#failing"), "Compile error")
    expect(tab.locator("#occurrences li")).to_have_count(2 * (story.COMMITS - story.FIRST_BAD))
    expect(tab.locator("#occurrences li").last).to_contain_text(first_bad)
    tab.locator("#occurrences .line-of").last.click()
    expect_line(tab, story.BREAK)


@pytest.mark.usefixtures("hurried")
def test_the_person_on_call_follows_a_page_to_its_line_acts_on_it_and_hands_over(pages, overview):
    def press(name):
        with tab.expect_navigation():
            tab.get_by_role("button", name=name, exact=True).dblclick()

    tab, good, bad = overview, story.sha(story.FIRST_BAD - 1), story.sha(story.FIRST_BAD)
    broken = finding(story.BREAK)
    pages.host.publish([pages.duty.verdict("build", sha=good), pages.duty.verdict("build", broken, sha=bad)])
    click(tab, "build on main")
    expect(tab.locator("dl")).to_contain_text(
        re.compile(rf"good commit\s*{good[:7]}\s*First bad commit\s*{bad[:7]}")
    )
    press("Acknowledge")
    click(tab, "All 6 jobs")
    expect(tab.locator("#jobs .runs li").last).to_contain_text("(first bad)")
    tab.locator("#jobs .line-of").last.click()
    expect_line(tab, story.BREAK)

    go_to(tab, "Incidents")
    click(tab, "build on main")
    tab.get_by_text("Mitigate…").click()
    tab.get_by_label("What was done").fill("Switched off the kernel.")
    tab.get_by_label("Who will fix it").fill("oncall-b")
    tab.get_by_label("For how long").fill("a while")
    press("Mitigate")
    expect(tab.get_by_role("alert")).to_contain_text("is not a duration")
    tab.get_by_label("For how long").fill("2d")
    press("Mitigate")
    expect(tab.locator("#act h2")).to_have_text("oncall-b has it")
    press("Take over")
    tab.get_by_text("Reassign…").click()
    tab.get_by_label("Give it to").select_option("oncall-c")
    press("Reassign")
    expect(tab.locator("#act h2")).to_have_text("It waits for oncall-c")
    expect(tab.locator(".history li", has_text="admin")).to_contain_text(
        ["acknowledged", "mitigated", "took over", "reassigned to oncall-c"]
    )
    expect(tab.locator(".history li", has_text="admin")).to_have_count(4)

    go_to(tab, "Rotations")
    following = tab.locator("tbody td").first.inner_text()
    tab.get_by_text("Swap two shifts…").click()
    press("Swap")
    expect(tab.locator(".stat")).to_have_text(following)
    expect(tab.locator(".changes li")).to_contain_text(["by admin"])
    click(tab, "Its duty log")
    expect(tab.locator("main")).to_contain_text(
        re.compile(rf"times in Asia/Shanghai.*{following} from .*Switched off the kernel", re.DOTALL)
    )


def test_a_message_is_traced_through_the_logs_to_its_first_appearance(overview):
    tab = overview
    find(tab, "LOCK was not")
    click(tab, "Search the logs for")
    expect(tab.locator("#matches li")).to_have_count(50)
    click(tab, "Older")
    expect(tab.locator(".pager")).to_contain_text("51 to 60 of 60 jobs")
    assert tab.locator("#matches li").last.inner_text() == tab.locator("#first li").inner_text()
    click(tab.locator("#first"), "lock was not")
    expect_line(tab, story.FLAKY_ERROR)


def test_a_filtered_list_goes_on_and_updates_without_losing_what_is_typed(pages, overview):
    tab = overview
    go_to(tab, "Runs")
    tab.get_by_label("Author").fill("author-3")
    tab.get_by_label("Result").select_option(label="passed")
    tab.get_by_role("button", name="Filter").click()
    click(tab, "Older")
    expect(tab.locator(".pager")).to_contain_text("51 to 100 of 396 runs")
    tab.get_by_label("Branch", exact=True).fill("half-typ")
    rerun = story.pr_run("11", 3)
    pages.write(*story.job(rerun, "late", pages.duty.now, "Killed"))
    expect(tab.locator(".pager")).to_contain_text("51 to 100 of 395 runs")
    tab.keyboard.type("ed")
    expect(tab.get_by_label("Branch", exact=True)).to_have_value("half-typed")
