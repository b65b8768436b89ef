"""Escalation, storms, handovers and replays."""

import pytest

from firstfault.core.events.effects import Wanted
from firstfault.core.events.system import Tick
from firstfault.streams.topology import incident_stage
from firstfault.transport.memory import MemoryRows
from firstfault.transport.workspace import Workspace
from tests.support.incidents import DAY, HOUR, MINUTE, ONCALL, Duty, finding

EVERYBODY = [(f"oncall-{who}", channel) for who in "abc" for channel in ("chat", "phone")]


def storm(duty, size, first=0):
    for number in range(first, first + size):
        duty.job(f"model {number}", finding(f"error {number}"), trigger="schedule")
    duty.pass_time(2 * MINUTE)


def test_an_unanswered_page_moves_on_every_timeout_and_starts_again_at_the_handover():
    duty = Duty()
    duty.broken()
    duty.pass_time(3 * HOUR)
    times = [at for at, _ in duty.delivered]
    assert duty.paged() == EVERYBODY
    assert [round(at - times[0]) for at in times] == [number * 15 * MINUTE for number in range(6)]
    duty.wait(18 * HOUR)
    assert duty.paged()[6:] == [("oncall-b", "chat")]


def test_a_failed_delivery_moves_on_at_once_and_only_once():
    duty = Duty()
    duty.down = {"chat"}
    duty.broken()
    duty.pass_time(10 * MINUTE)
    assert duty.paged() == EVERYBODY[:2]
    assert [entry.action for entry in duty.only().history] == ["open", "page_failed", "page"]


def test_an_acknowledgement_stops_it_and_reaches_everybody_who_was_paged():
    duty = Duty()
    incident = duty.broken()
    duty.pass_time(31 * MINUTE)
    duty.order(incident, "ack", by="oncall-b")
    duty.order(incident, "note", text="Looking.")
    duty.job("other", finding("no such member"))
    duty.pass_time(3 * HOUR, 10 * MINUTE)
    assert duty.paged() == duty.paged("acknowledge") == EVERYBODY[:3]
    duty.wait(60 * DAY)
    duty.order(incident, "resolve", text="Reverted.")
    assert duty.paged("resolve") == EVERYBODY[:3]
    assert "Conclusion: Reverted." in duty.pages("resolve")[0].text


def test_a_new_page_to_somebody_who_has_acknowledged_is_a_new_alert_and_both_are_resolved():
    duty = Duty()
    incident = duty.broken()
    duty.order(incident, "mitigate", text="Switched off.", owner="oncall-a", until=duty.now + HOUR)
    duty.pass_time(HOUR + 3 * MINUTE)
    assert duty.only().history[-1].action == "page"
    duty.order(incident, "resolve", text="Fixed.")
    for action in ("trigger", "resolve"):
        assert [page.incident for page in duty.pages(action)] == [incident, f"{incident}.1"]


def test_reassigning_to_somebody_who_was_already_paged_is_a_new_alert_and_a_handover_is_not():
    duty = Duty()
    incident = duty.broken()
    duty.order(incident, "reassign", owner="oncall-a")
    duty.pass_time(2 * DAY, 10 * MINUTE)
    alerts = [page.incident for page in duty.pages() if (page.person, page.channel) == EVERYBODY[0]]
    assert alerts == [incident, *[f"{incident}.1"] * 3]


def test_routes_choose_the_severity_and_channels_and_a_team_can_link_its_own_runbook():
    route = (
        '[[routes]]\nrotation = "ci"\nchannels = ["phone"]\nseverity = "critical"\ncategories = ["kpi_*"]\n'
    )
    own = '[incidents]\nrunbook_url = "https://wiki.example/{category}"\n[report]\nlanguages = ["zh"]\n'
    duty = Duty(own + route)
    duty.kpi_change("bench")
    duty.broken()
    assert [(page.channel, page.severity) for page in duty.pages()] == [
        ("phone", "critical"),
        ("chat", "error"),
    ]
    assert duty.pages()[1].links[1].url == "https://wiki.example/compile_error"
    assert "处理手册" in duty.pages()[1].text


def test_a_storm_is_one_page_that_escalates_until_one_of_its_incidents_is_taken():
    duty = Duty()
    storm(duty, 30)
    storm(duty, 3, first=30)
    (page,) = duty.pages()
    assert sum(incident.id in page.text for incident in duty.incidents()) == 30
    duty.pass_time(15 * MINUTE)
    assert all(incident.id in duty.pages()[1].text for incident in duty.incidents())
    assert all(incident.history[-1].person == "oncall-a" for incident in duty.incidents())
    duty.order(duty.incidents()[4].id, "ack")
    duty.order(duty.incidents()[4].id, "resolve", text="Done.")
    duty.pass_time(HOUR, 10 * MINUTE)
    assert duty.paged() == duty.paged("acknowledge") == EVERYBODY[:2]
    for incident in duty.incidents():
        assert duty.pages("resolve") == [] or incident.status == "resolved"
        duty.order(incident.id, "resolve", text="Done.")
    assert duty.paged("resolve") == EVERYBODY[:2]


@pytest.mark.parametrize("is_first_page_retried", [False, True])
def test_what_joined_a_storm_unseen_is_paged_once_the_storm_is_taken(is_first_page_retried):
    duty = Duty()
    duty.down = {"chat", "phone"} if is_first_page_retried else set()
    storm(duty, 5)
    latecomer = duty.broken()
    duty.down = set()
    duty.pass_time(5 * MINUTE)
    assert duty.delivered and not any(latecomer in page.text for _, page in duty.delivered)
    duty.order(duty.incidents()[0].id, "ack")
    _, page = next(one for one in duty.delivered if one[1].incident == latecomer)
    assert (page.person, page.action) == ("oncall-a", "trigger")
    assert f"incidents ack {latecomer}" in page.text
    assert len({page.incident for page in duty.pages()}) == 2


@pytest.mark.parametrize("is_storm_taken", [False, True])
def test_a_storms_incident_that_spreads_to_a_branch_is_paged_on_that_branchs_route(is_storm_taken):
    duty = Duty('[[routes]]\nrotation = "ci"\nchannels = ["phone"]\nbranches = ["main"]\n')
    for pr in (1, 2, 3):
        duty.pull_request(100 + pr, f"author-{pr}", "merged")
        duty.pull_request(pr, f"author-{pr}")
        for number in range(5):
            duty.job(f"model {number}", finding(f"host {number} is down", "network", transient=True), pr=pr)
    duty.pass_time(2 * MINUTE)
    (page,) = duty.pages()
    assert (page.incident[:5], page.channel) == ("storm", "chat")
    taken, *_, spread = duty.incidents()
    if is_storm_taken:
        duty.order(taken.id, "ack")
    for _ in range(2):
        duty.job(spread.problem.jobs[0], finding(spread.problem.evidence[-1], "network", transient=True))
    duty.pass_time(2 * MINUTE)
    assert [(page.incident, page.channel) for page in duty.pages()[1:]] == [(spread.id, "phone")]
    duty.order(spread.id, "resolve", text="Done.")
    assert [page.incident for page in duty.pages("resolve")] == [spread.id]


def test_a_large_storm_leaves_room_for_the_text_of_an_owners_page():
    duty = Duty()
    storm(duty, 5)
    for number in range(70):
        duty.job(f"late-{number}", finding(f"{number} " + "x" * 160))
    duty.pass_time(2 * MINUTE)
    incident = duty.incidents()[0].id
    duty.order(incident, "reassign", owner="oncall-c")
    duty.pass_time(2 * MINUTE)
    assert f"incidents ack {incident}" in next(p.text for p in duty.pages() if p.person == "oncall-c")


def test_a_storm_offers_an_incident_that_can_still_be_taken():
    duty = Duty()
    storm(duty, 5)
    first, second, *_ = duty.incidents()
    duty.order(first.id, "resolve", text="Done.")
    duty.pass_time(15 * MINUTE)
    assert f"incidents ack {second.id}" in duty.pages()[1].text


def test_a_few_at_once_are_each_paged_and_those_that_follow_are_a_storm():
    duty = Duty()
    storm(duty, 4)
    storm(duty, 9, first=4)
    assert [page.incident.startswith("storm") for page in duty.pages()] == [False] * 4 + [True]


def test_the_incoming_person_gets_every_open_incident_with_its_age_on_a_channel_that_works():
    duty = Duty()
    taken, done = duty.broken("a", "first"), duty.broken("b", "second")
    duty.order(taken, "ack")
    duty.order(done, "resolve", text="Done.")
    duty.job("c", finding("exit code 1", "unknown", generic=True))
    duty.down = {"chat"}
    duty.wait(20 * HOUR + 55 * MINUTE)
    assert duty.pages("notice") == []
    duty.pass_time(30 * MINUTE)
    assert duty.paged("notice") == [("oncall-b", "chat"), ("oncall-b", "phone")]
    first, second = duty.pages("notice")[0].text.splitlines()
    assert first.startswith(f"{taken} [2") and "acknowledged, oncall-a] a on main: first" in first
    assert "[20h 56m, open]" in second


def test_a_notice_goes_where_people_read_it_even_if_pagerduty_comes_first():
    duty = Duty(oncall=ONCALL.replace('["chat", "phone"]', '["phone", "chat"]'))
    duty.order(duty.broken(), "ack")
    duty.wait(21 * HOUR)
    assert (duty.paged(), duty.paged("notice")) == ([("oncall-a", "phone")], [("oncall-b", "chat")])


def test_a_handover_that_fails_is_tried_again_and_goes_to_nobody_else():
    duty = Duty()
    duty.order(duty.broken(), "ack")
    duty.down = {"chat", "phone"}
    duty.wait(21 * HOUR)
    duty.down = set()
    duty.pass_time(10 * MINUTE)
    assert {page.person for _, page in duty.delivered if page.action == "notice"} == {"oncall-b"}


def test_the_digest_waits_for_a_working_day_and_says_each_thing_once():
    duty = Duty(oncall=ONCALL.replace('shift = "1d"', 'shift = "4w"\nworking_days = ["tue", "fri"]'))
    duty.job("c", finding("exit code 1", "unknown", generic=True))
    start = duty.now
    duty.pass_time(12 * DAY, HOUR)
    assert [round((at - start) / HOUR) for at, _ in duty.delivered] == [70]


def test_reading_the_topic_again_with_no_state_sends_nothing():
    log = []

    class Recorded(Duty):
        def publish(self, events):
            known = len(self.events)
            log.extend((self.now, event) for event in events if isinstance(event, Tick))
            Duty.__base__.publish(self, events)
            log.extend((self.now, event) for event in self.events[known:])
            while self._answers:
                self.publish([self._answers.pop(0)])

    duty = Recorded()
    duty.broken()
    storm(duty, 6)
    duty.pass_time(DAY, HOUR)
    sent, again = len(duty.delivered), Workspace(incident_stage(duty.settings), MemoryRows(), duty.tables)
    outputs = [out for offset, (at, event) in enumerate(log) for out in again.apply(event, offset, at)]
    wanted = [output for output in outputs if isinstance(output, Wanted)]
    duty.send(*wanted)
    assert len(wanted) == sent == len(duty.delivered) > 10
