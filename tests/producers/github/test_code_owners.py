import pytest

from firstfault.core.code_owners import owners_of_test
from firstfault.core.identity import Repo
from firstfault.producers.github.actions import OWNERS_EVERY
from tests.support.github_sources import REPO

TEST = "tests/test_a.py::TestA::test_b[c/d.js]"


def owners_after_a_run(source, test=TEST):
    source.later(OWNERS_EVERY)
    run = source.github.actions.start_run(REPO, branch="topic")
    source.github.actions.run_job(run, "unit")
    source.github.actions.end_run(run)
    source.hear()
    assert source.verdicts()[-1].settled
    return owners_of_test(source.tables, Repo(REPO), test)


def test_the_first_place_on_the_default_branch_counts(source, github):
    github.default_branches[REPO] = "trunk"
    for branch in ("main", "topic"):
        github.contents.put(".github/CODEOWNERS", "* @outsider-a", branch)
    assert owners_after_a_run(source) == ()
    for owner, place in enumerate(("docs/CODEOWNERS", "CODEOWNERS", ".github/CODEOWNERS")):
        github.contents.put(place, f"/tests/ @owner-{owner}", "trunk")
        assert owners_after_a_run(source) == (f"@owner-{owner}",)
    github.contents.put(".github/CODEOWNERS", "", "trunk")
    assert owners_after_a_run(source) == ()


@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_read_keeps_the_last_copy(source, github, status):
    github.contents.put("CODEOWNERS", "* @owner-a")
    owners_after_a_run(source)
    github.fail(status, path="/contents/", times=1_000)
    assert owners_after_a_run(source) == ("@owner-a",)


def test_only_an_id_that_names_its_file_has_an_owner(source, github):
    github.contents.put("CODEOWNERS", "* @owner-a\n/tests/ @owner-b")
    owners_after_a_run(source)
    named = [
        "tests/a.test.ts › sum › adds",
        "tests/a.test.ts > adds",
        "./tests/a_spec.rb:3",
        r"tests\a.py::b",
    ]
    found = [owners_of_test(source.tables, Repo(REPO), test) for test in (*named, "a.Sum.adds", "TestA/b")]
    assert found == [("@owner-b",)] * len(named) + [(), ()]
