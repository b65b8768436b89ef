from msgspec.structs import replace

from firstfault.core.events.quarantine import QuarantineChanged
from tests.support.blame import Repository
from tests.support.incidents import DAY, HOUR, Duty
from tests.support.quarantine import TEST, request


def changes(now, days, **fields):
    repo = Repository()
    repo.now = now
    repo.send(request(now, **fields))
    repo.wait(days * DAY)
    return repo.all(QuarantineChanged)


def test_the_owner_hears_of_entry_and_expiry_at_the_digests_hour():
    duty = Duty()
    for change, news in zip(
        changes(duty.now, 8, owner="oncall-c"),
        ("is quarantined until 2026-09-08", "has expired"),
        strict=True,
    ):
        duty.delivered.clear()
        duty.send(change, change)
        duty.pass_time(HOUR, HOUR)
        assert not duty.delivered
        duty.pass_time(DAY, HOUR)
        ((_, page),) = duty.delivered
        assert (page.person, page.action, page.title[-3:]) == ("oncall-c", "notice", ": 1")
        assert page.text.startswith(f"{TEST} {news}")


def test_the_person_on_duty_hears_for_an_owner_who_cannot_be_reached_and_nobody_of_an_import():
    duty = Duty()
    (live,), (imported,) = changes(duty.now, 1, owner="team-a"), changes(duty.now, 1, owner="team-b")
    duty.send(live, replace(imported, origin="import"))
    duty.pass_time(DAY, HOUR)
    assert [(page.person, "team-a" in page.title) for _, page in duty.delivered] == [("oncall-b", True)]
