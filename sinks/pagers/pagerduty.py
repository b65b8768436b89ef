"""PagerDuty's Events API."""

import re
from collections.abc import Mapping
from functools import partial
from urllib.parse import urljoin

from msgspec.json import encode

from firstfault.core.errors import Unavailable
from firstfault.core.events.pages import ALERT_DIGITS, alert_of
from firstfault.core.settings.oncall import PagerDuty
from firstfault.sinks.pagers.delivery import Delivery, Service
from firstfault.sinks.pagers.endpoint import Endpoint, secret_of

PAGERDUTY_RETRY = 30.0


def connect(channel: PagerDuty, environ: Mapping[str, str]) -> Service:
    key = secret_of(channel, channel.key_env, environ)
    alerts = Endpoint(channel, channel.url, [key])
    changes = Endpoint(channel, urljoin(channel.url.rstrip("/"), "change/enqueue"), [key])
    return Service(partial(_send, alerts, changes, key), rates=[(120, 60)], repeatable=True)


def alert_named(incident_key: str, title: str) -> str:
    """Which of our alerts a webhook is about. Its key need not be the alert's, so the title names it too."""
    digits = f"([0-9a-f]{{{ALERT_DIGITS}}})"
    found = re.match(f"firstfault-{digits}", incident_key) or re.search(rf"\) \[{digits}]$", title)
    return found[1] if found else ""


def _send(alerts: Endpoint, changes: Endpoint, routing_key: str, delivery: Delivery) -> str:
    """A notice is a change event: by default any alert rings, and even one of low urgency stays open."""
    page, person = delivery.page, delivery.handle or delivery.page.person
    details = {"person": person, "incident": page.incident, "text": page.text, "evidence": page.evidence}
    summary = f"{page.title} (for {person})" + (f" [{alert_of(page)}]" if page.action == "trigger" else "")
    payload = {"summary": summary, "source": page.repo.name, "custom_details": details}
    links = [{"href": link.url, "text": link.label} for link in page.links]
    event: dict[str, object] = {"routing_key": routing_key}
    if page.action == "notice":
        endpoint, proof = changes, '"success"'
        event |= {"payload": payload, "links": links}
    else:
        key = f"firstfault-{alert_of(page, 32)}"
        endpoint, proof = alerts, key
        event |= {"event_action": page.action, "dedup_key": key}
    if page.action == "trigger":
        event |= {"payload": payload | {"severity": page.severity}, "links": links}
    try:
        answer = endpoint.post(encode(event), delivery.now)
    except Unavailable as error:
        raise Unavailable(str(error), error.retry_after or PAGERDUTY_RETRY) from None
    if proof.encode() not in answer:
        raise endpoint.stranger(answer)
    return ""
