"""Real escalations on an injected clock send to the stand-in, whose webhooks come back over HTTP."""

from contextlib import ExitStack

import pytest

from firstfault.core.errors import InputError
from firstfault.server.api.pagerduty import PATH, pagerduty_routes, webhook_secrets
from firstfault.server.app import web_app
from firstfault.sinks.pagers.senders import Pager
from tests.support.http import serving
from tests.support.incidents import HOUR, MINUTE, ROTATION, Duty, finding
from tests.support.pager_servers import SECRET, PagerDuty
from tests.support.pagerduty_webhooks import INTEGRATION, Subscription, user

REST = """webhook_secret_env = "pagerduty_SECRET"
[[routes]]
rotation = "ci"
channels = ["pagerduty"]
[[people]]
name = "oncall-a"
[[people]]
name = "oncall-b"
ids.pagerduty = "PUSER0B"
[[people]]
name = "oncall-c"
"""


class Paging(Duty):
    def __init__(self, paging_service):
        self.service = paging_service(PagerDuty, lambda: self.now)
        super().__init__(oncall=ROTATION + self.service.toml(REST))
        self._pager = Pager(self.settings.channels[0], self.settings.people, self.service.environ())

    def _deliver(self, attempt):
        self._pager.send(attempt.wanted.effect)
        super()._deliver(attempt)

    def answer(self, agent, alert=-1, **details):
        event = self.hook.event(self.service.alerts[alert][0], agent, **details)
        return self.hook.deliver(event).json()


@pytest.fixture
def duty(paging_service):
    duty = Paging(paging_service)
    secrets = webhook_secrets(duty.settings, duty.service.environ())
    with ExitStack() as stack:
        routes = pagerduty_routes(duty, duty.settings.people, secrets, lambda: duty.now)
        url = stack.enter_context(serving(web_app(routes)))
        duty.hook = Subscription(duty.service, url + PATH, "the-secret-that-is-next", SECRET)
        yield duty


@pytest.mark.parametrize("event_type", ["incident.acknowledged", "incident.resolved"])
def test_an_answer_stops_the_escalation_once_under_the_persons_name(duty, event_type):
    duty.broken()
    duty.pass_time(15 * MINUTE)
    event = duty.hook.event(duty.service.alerts[1][0], user("Their Name", "PUSER0B"), event_type)
    assert [duty.hook.deliver(event).status_code for _ in range(2)] == [202, 202]
    duty.pass_time(HOUR)
    assert duty.service.mentioned == ["oncall-a", "PUSER0B"]
    assert [state for _, state in duty.service.alerts] == ["acknowledge", "acknowledge"]
    assert (duty.only().status, duty.only().owner) == ("acknowledged", "oncall-b")
    assert ["PagerDuty" in entry.text for entry in duty.only().history if entry.by] == [True]


def test_the_key_is_enough_where_the_title_was_changed(duty):
    duty.broken()
    duty.service.titles = dict.fromkeys(duty.service.titles, "Renamed")
    assert duty.answer(user("值班人")) == {"accepted": 0}
    assert duty.answer(user("值班人"), with_key=True) == {"accepted": 1}
    assert duty.only().owner == "值班人"


def test_an_alert_answers_only_its_own_incident_and_a_storms_all_that_it_lists(duty):
    first, second = duty.broken(), duty.broken("docs", "no such page")
    duty.answer(user("oncall-a"), alert=0)
    assert {one.id: one.status for one in duty.incidents()} == {first: "acknowledged", second: "open"}
    for number in range(duty.settings.incidents.storm_size):
        duty.job(f"job-{number}", finding(f"error {number}"))
    duty.pass_time(2 * MINUTE)
    assert duty.answer(user("oncall-a")) == {"accepted": duty.settings.incidents.storm_size}
    assert [one.id for one in duty.incidents() if one.status == "open"] == [second]


def test_what_is_no_persons_answer_to_this_call_is_taken_and_changes_nothing(duty):
    incident, before = duty.broken(), duty.now
    duty.pass_time(MINUTE)
    duty.order(incident, "reassign", owner="oncall-c")
    duty.answer(user("oncall-a"), at=before)
    duty.answer(INTEGRATION)
    duty.answer(None)
    duty.answer(user("oncall-a"), event_type="incident.unacknowledged")
    ping = {"id": "1", "event_type": "pagey.ping", "occurred_at": "2026-09-01T04:00:00.000Z", "agent": None}
    duty.hook.deliver({"event": ping | {"data": {"type": "ping", "message": "Hello"}}})
    assert (duty.hook.dropped, duty.only().status) == (0, "open")


def test_a_delivery_needs_the_signature_and_the_form(duty):
    duty.broken()
    assert "not a PagerDuty v3 webhook" in duty.hook.deliver({"messages": []}).json()["error"]
    for duty.hook.secrets in ((), ("another-secret",)):
        assert "signature" in duty.answer(user("oncall-a"))["error"]
    assert duty.only().status == "open"
    with pytest.raises(InputError, match="pagerduty_SECRET, which is not set"):
        webhook_secrets(duty.settings, {})
