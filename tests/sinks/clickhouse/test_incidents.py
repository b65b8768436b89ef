from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.pages import PageAttempted
from tests.support.clickhouse_events import write
from tests.support.incidents import Duty


def test_incidents_history_and_attempts_are_stored_once_in_any_order(store):
    duty = Duty()
    incident = duty.broken()
    duty.order(incident, "resolve", text="Reverted.", fix="https://example.org/pull/8")
    events = duty.all(IncidentChanged) + duty.all(PageAttempted)
    write(store, *reversed(events))
    write(store, *events[:1], *duty.all(PageAttempted))
    assert store.query("SELECT id, status, jobs, conclusion, resolved_at > opened_at FROM incidents") == [
        (incident, "resolved", ["build"], "Reverted.", 1)
    ]
    history = store.query("SELECT action, actor, person FROM incident_history ORDER BY number")
    assert history == [("open", "", ""), ("page", "", "oncall-a"), ("resolve", "oncall-a", "")]
    attempts = store.query("SELECT incident, action, outcome FROM page_attempts ORDER BY at")
    assert attempts == [(incident, "trigger", "delivered"), (incident, "resolve", "delivered")]
