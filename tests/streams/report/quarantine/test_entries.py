from firstfault.core.events.quarantine import QuarantineChanged
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.quarantine import Quarantine
from tests.support.blame import DAY, Repository
from tests.support.quarantine import TEST, request
from tests.support.runners import REPO


def entry_in(repo):
    return Quarantine(REPO, (), repo.tables).entry(key_of_test(TEST), repo.now)


def test_an_entry_expires_on_time_and_is_forgotten_much_later():
    repo = Repository()
    repo.send(request(repo.now))
    repo.now += 7 * DAY + 1
    assert entry_in(repo).status == "expired"  # even before a tick
    repo.wait(0)
    assert [change.status for change in repo.last(QuarantineChanged).entry.history] == ["active", "expired"]
    repo.wait(91 * DAY)
    assert entry_in(repo) is None


def test_a_repeated_request_does_not_undo_a_later_one():
    repo = Repository()
    added = request(repo.now)
    repo.send(added, request(repo.now, status="removed"), added)
    assert [change.status for change in entry_in(repo).history] == ["active", "removed"]


def test_only_a_person_overrules_an_entry_from_elsewhere():
    repo = Repository()
    repo.send(request(repo.now, source="automatic"), request(repo.now, owner="reviewer-b"))
    repo.send(request(repo.now, source="automatic", status="recovered"), request(repo.now, source="settings"))
    assert (entry_in(repo).status, entry_in(repo).owner) == ("active", "reviewer-b")
