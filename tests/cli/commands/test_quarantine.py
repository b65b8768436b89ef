import json

import pytest

from firstfault.core.errors import InputError, Refused
from tests.support.gate_api import TOKENS
from tests.support.in_process import invoke
from tests.support.quarantine import TEST, known, quarantine_api
from tests.support.runners import REPO

DECLARED = '[[blame.known_flakes]]\ntest = "t.py::test_old"\nowner = "reviewer-b"\nexpires = 2999-01-01\n'
ADD = ("add", TEST, "--owner", "reviewer-a", "--expires-in", "7d")
FLAKE, ON_MAIN, IN_PR = (
    known("flake", flaked=True, pr=3),
    known("on main", on_base=True),
    known("in a PR", pr=4),
)


@pytest.fixture
def set_errors(tmp_path, monkeypatch):
    with quarantine_api(tmp_path, DECLARED) as (url, set_errors):
        for name, value in {"SERVER": url, "REPO": REPO.name, "TOKEN": TOKENS["admin"]}.items():
            monkeypatch.setenv(f"FIRSTFAULT_{name}", value)
        yield set_errors


def quarantine(*arguments):
    return invoke("quarantine", *arguments).stdout


def covered(*arguments):
    return [error["text"] for error in json.loads(quarantine(*arguments, "--format", "json"))["errors"]]


def test_no_branch_is_claimed_for_an_error_that_is_not_known_to_have_one(set_errors):
    set_errors(TEST, known("somewhere"))
    assert quarantine(*ADD).endswith("  somewhere  (failed, with no proof of a flake)\n")


def test_an_entry_is_added_listed_and_removed_and_keeps_its_history(set_errors):
    set_errors(TEST, FLAKE, IN_PR)
    assert quarantine(*ADD, "--reason", "a race").splitlines()[1:] == [
        "It is covered with these errors, and values like theirs:",
        "  flake  (flaked in pull request 3)",
        "It has also failed with these, which only `add --all-errors` would cover:",
        "  in a PR  (failed in pull request 4, with no proof of a flake)",
    ]
    rows = [line.split()[2:] for line in quarantine("list").splitlines()[1:]]
    assert rows == [["reviewer-b", "settings", "0", "t.py::test_old"], ["reviewer-a", "person", "1", TEST]]
    assert "removed" in quarantine("remove", TEST)
    assert TEST not in quarantine("list")
    assert TEST in quarantine("list", "--all")
    (entry,) = json.loads(quarantine("list", TEST, "--format", "json"))["entries"]
    assert [(change["status"], change["reason"]) for change in entry["history"]] == [
        ("active", "a race"),
        ("removed", ""),
    ]


def test_add_covers_the_best_evidence_that_there_is(set_errors):
    for errors in [(FLAKE, ON_MAIN, IN_PR), (ON_MAIN, IN_PR), (IN_PR,)]:
        set_errors(TEST, *errors)
        assert covered(*ADD) == [errors[0].text]
        quarantine("remove", TEST)


def test_only_the_default_branchs_flakes_and_a_persons_word_widen_an_entry(set_errors):
    set_errors(TEST, ON_MAIN)
    quarantine(*ADD)
    set_errors(TEST, ON_MAIN, FLAKE, IN_PR, known("proven", flaked=True, on_base=True))
    assert covered(*ADD) == ["on main", "proven"]
    assert sorted(covered(*ADD, "--all-errors")) == ["flake", "in a PR", "on main", "proven"]


def test_bad_requests_name_their_cause_and_change_nothing(set_errors, monkeypatch):
    set_errors(TEST, FLAKE)
    for arguments, cause in [
        (("add", "test_accuracy", *ADD[2:]), f"has shown none .* did you mean '{TEST}'"),
        ((*ADD[:-1], "soon"), "not a duration"),
        ((*ADD[:-1], "0d"), 'from "1s" to "366d"'),
        ((*ADD[:-1], "9999w"), 'from "1s" to "366d"'),
        ((*ADD, "--owner", " "), "needs an owner"),
        (("remove", TEST), "not in the quarantine"),
    ]:
        with pytest.raises(InputError, match=cause):
            quarantine(*arguments)
    with pytest.raises(Refused, match="remove it there"):
        quarantine("remove", "t.py::test_old")
    monkeypatch.setenv("FIRSTFAULT_TOKEN", TOKENS["read"])
    with pytest.raises(Refused, match="lacks the permission 'admin'"):
        quarantine(*ADD)
    assert TEST not in quarantine("list", "--all")
