import zlib

import pytest

from firstfault.core.code_owners import CODE_OWNERS
from firstfault.core.errors import InputError
from firstfault.core.events.quarantine import QuarantineChanged
from firstfault.streams.history.failures import key_of_test
from tests.support.quarantine import AUTOMATIC, FLAKE, TEST, Team, request, team_with_an_entry
from tests.support.runners import REPO
from tests.support.tool_outputs import pytest_output

OTHER_ERROR = ("test_accuracy", "KeyError: 'labels'")
DECLARED = f'[[blame.known_flakes]]\ntest = "{TEST}"\nowner = "reviewer-b"\nexpires = 2027-01-20\n'


def test_only_proven_flakes_of_the_default_branch_enter():
    team = Team()
    for pr in (1, 2, 3):
        team.flake(pr=pr)
        team.flake(branch="topic")
        team.run(team.job(), FLAKE)
        team.run(team.job())
    team.flake()
    assert team.entry() is None
    team.flake()
    assert (team.entry().source, team.entry().owner) == ("automatic", "reviewer-a")


@pytest.mark.parametrize(
    ("rules", "owner"), [(b"/tests/ @owner-b @c", "owner-b"), (b"/src/ @c", "reviewer-a")]
)
def test_an_entry_goes_to_the_tests_code_owner_if_it_has_one(rules, owner):
    team = Team()
    team.rig.send(CODE_OWNERS.update(REPO.key, zlib.compress(rules), version=1, at=team.rig.now))
    team.flake()
    team.flake()
    assert team.entry().owner == owner


def test_nothing_enters_unless_the_team_has_opted_in_and_named_an_owner():
    team = Team("")
    for _ in range(3):
        team.flake()
    assert team.entry() is None
    with pytest.raises(InputError, match="need an owner"):
        Team("[quarantine]\nautomatic = true")


def test_the_cap_holds_until_a_place_is_free():
    team, other = team_with_an_entry(AUTOMATIC + "max_tests = 1"), ("test_other", "assert 1 == 2")
    team.flake(other)
    team.flake(other)
    assert team.entry("tests/test_all.py::test_other") is None
    team.rig.send(request(team.rig.now, status="removed"))
    team.flake(other)
    assert team.entry("tests/test_all.py::test_other").status == "active"


def test_a_test_that_a_person_has_removed_stays_out():
    team = team_with_an_entry()
    team.rig.send(request(team.rig.now, status="removed"))
    team.flake()
    team.flake()
    assert team.entry().status == "removed"


def test_it_leaves_after_enough_passes_of_its_own_job_and_needs_new_flakes_to_return():
    team = team_with_an_entry(AUTOMATIC + "passes_to_leave = 2")
    team.run(team.job())
    assert team.ask(team.job(), step=None).covered
    team.run(team.job())
    team.run(team.job(pr=1))
    team.run(team.job(workflow="docs"))
    assert team.entry().status == "active"
    team.run(team.job())
    assert team.entry().status == "recovered"
    team.flake()
    assert team.entry().status == "recovered"
    team.flake()
    assert [change.status for change in team.entry().history] == ["active", "recovered", "active"]


def test_only_a_flake_of_the_default_branch_teaches_an_entry_another_error():
    team = team_with_an_entry()
    team.flake(OTHER_ERROR, pr=1)
    team.flake(OTHER_ERROR, branch="topic")
    team.run(team.job(), OTHER_ERROR)
    team.run(team.job())
    assert not team.ask(team.job(pr=2), pytest_output(OTHER_ERROR)).covered
    team.flake(OTHER_ERROR)
    assert team.ask(team.job(pr=2), pytest_output(OTHER_ERROR)).covered


def test_what_a_pull_request_does_to_a_test_that_it_changes_is_no_known_error():
    team = Team()
    team.flake(pr=1, paths=("tests/test_all.py",))
    team.flake(pr=2, paths=None)
    assert team.quarantine.known_errors(key_of_test(TEST)) == ()
    team.run(team.job(pr=3), OTHER_ERROR)
    assert [(e.text, e.pr) for e in team.quarantine.known_errors(key_of_test(TEST))] == [(OTHER_ERROR[1], 3)]


def test_a_declared_test_is_an_entry_that_covers_what_it_has_flaked_with():
    team = Team(DECLARED)
    assert not team.ask(first := team.job(pr=1)).covered
    assert team.verdict(first).findings[0].blame == "flaky"
    team.flake()
    assert team.ask(team.job(pr=2)).covered
    assert not team.ask(other := team.job(pr=3), pytest_output(OTHER_ERROR)).covered
    assert team.verdict(other).findings[0].blame != "flaky"
    team.rig.wait(7 * 86400)
    assert [change.entry.status for change in team.rig.all(QuarantineChanged)] == ["active", "expired"]
