"""POST /webhooks/pagerduty: an answer to one of our alerts in PagerDuty acknowledges its incidents."""

import hmac
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated

import msgspec
from anyio import move_on_after, to_thread
from litestar.params import HeaderParameter
from msgspec import Struct

from firstfault.core.answers.status import Accepted
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.identity import short_hash
from firstfault.core.incidents import INCIDENTS, UNATTENDED, Incident
from firstfault.core.processing import Host
from firstfault.core.settings.oncall import PagerDuty, Person
from firstfault.core.settings.root import Settings
from firstfault.server.api.routing import Routes, api_route
from firstfault.server.auth.access import is_exposed
from firstfault.server.auth.guessing import refuse_guessable
from firstfault.server.errors import HttpError
from firstfault.server.requests import AnyRequest
from firstfault.sinks.pagers.endpoint import secret_of
from firstfault.sinks.pagers.pagerduty import alert_named

PATH = "/webhooks/pagerduty"
ANSWER_WITHIN = 4.0  # PagerDuty hangs up after 5 s, and tries again
# Whoever resolves an alert there has heard of it too. Only the jobs or a conclusion resolve its incident.
_ANSWERS = {
    "incident.acknowledged": "Acknowledged in PagerDuty.",
    "incident.resolved": "Resolved its alert in PagerDuty.",
}


class _Agent(Struct):
    type: str = ""
    id: str = ""
    summary: str | None = None


class _Data(Struct):
    incident_key: str | None = None
    title: str | None = None


class _Event(Struct):
    id: str
    event_type: str
    occurred_at: datetime
    agent: _Agent | None = None
    data: _Data | None = None


class _Delivery(Struct):
    event: _Event


def webhook_secrets(settings: Settings, environ: Mapping[str, str]) -> dict[str, str]:
    """By the channel's name."""
    secrets = {}
    for channel in settings.channels:
        if isinstance(channel, PagerDuty) and channel.webhook_secret_env:
            secrets[channel.name] = secret_of(channel, channel.webhook_secret_env, environ)
            if is_exposed(settings.server):
                refuse_guessable(channel.webhook_secret_env, secrets[channel.name])
    return secrets


def pagerduty_routes(
    host: Host, people: Sequence[Person], secrets: Mapping[str, str], clock: Callable[[], float] = time.time
) -> Routes:
    def store(body: bytes, signatures: str) -> int:
        if not (channels := [name for name, key in secrets.items() if _is_signed(key, body, signatures)]):
            raise HttpError(401, "the signature is missing or wrong; give this server the webhook's secret")
        try:
            event = msgspec.json.decode(body, type=_Delivery).event
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"the body is not a PagerDuty v3 webhook: {error}") from error
        # Our own acknowledgements come back too, with an integration as their agent.
        if event.event_type not in _ANSWERS or not event.agent or not event.agent.type.startswith("user"):
            return 0
        now, by, text = clock(), _name(event.agent, people, channels), _ANSWERS[event.event_type]
        commands = [
            IncidentCommanded(
                at=now,
                repo=one.repo,
                incident=one.id,
                request=short_hash(event.id),
                verb="ack",
                by=by,
                text=text,
            )
            for one in _answered(host, event)
        ]
        if commands:
            host.publish(commands)
        return len(commands)

    @api_route("POST", PATH, None, raw_body="application/json", status_code=202)
    async def take_pagerduty_webhook(
        request: AnyRequest, signatures: Annotated[str, HeaderParameter(name="X-PagerDuty-Signature")] = ""
    ) -> Accepted:
        with move_on_after(ANSWER_WITHIN):
            body = await request.body()
            return Accepted(await to_thread.run_sync(store, body, signatures, abandon_on_cancel=True))
        raise Unavailable(f"the delivery could not be stored within {ANSWER_WITHIN:g} seconds")

    return [take_pagerduty_webhook] if secrets else []


def _is_signed(secret: str, body: bytes, signatures: str) -> bool:
    """There are several while a secret is being replaced."""
    expected = b"v1=" + hmac.new(secret.encode(), body, "sha256").hexdigest().encode()
    return any(hmac.compare_digest(expected, one.strip().encode()) for one in signatures.split(","))


def _name(agent: _Agent, people: Sequence[Person], channels: Sequence[str]) -> str:
    handles = {agent.id, agent.summary or ""}
    known = (one.name for one in people if any(one.ids.get(channel) in handles for channel in channels))
    return next(known, (agent.summary or agent.id or "PagerDuty")[:100])


def _answered(host: Host, event: _Event) -> Iterator[Incident]:
    """A storm's alert is for several. A late delivery does not answer a call that was made after it."""
    if not (event.data and (alert := alert_named(event.data.incident_key or "", event.data.title or ""))):
        return
    for _, incident in INCIDENTS.scan(host.tables):
        calls = (one.at for one in incident.history if one.action in ("reopen", "expire", "reassign"))
        is_awaited = incident.status in UNATTENDED and event.occurred_at.timestamp() >= max(calls, default=0)
        if is_awaited and any(entry.alert == alert for entry in incident.history):
            yield incident
