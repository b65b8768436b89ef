"""A v3 webhook subscription to the PagerDuty stand-in, as its developer docs describe one."""

import hashlib
import hmac
import json
from datetime import UTC, datetime
from uuid import uuid4

import httpx

ANSWER_WITHIN = 5
MAX_TRIES = 5
INTEGRATION = {"id": "PINT001", "type": "inbound_integration_reference", "summary": "Events API v2"}


def user(name, user_id="PUSER01"):
    return {"id": user_id, "type": "user_reference", "summary": name}


class Subscription:
    """`dropped` counts deliveries that failed for good. Three in a row switch a real one off."""

    def __init__(self, service, url, *secrets):
        self.service, self.url, self.secrets, self.dropped = service, url, secrets, 0

    def event(self, key, agent, event_type="incident.acknowledged", at=None, with_key=False):
        """An incident that came from an alert need not have that alert's key."""
        when = datetime.fromtimestamp(at or self.service.clock(), UTC)
        about = {"id": uuid4().hex, "event_type": event_type, "resource_type": "incident", "client": None}
        data = {"id": "PINC001", "type": "incident", "number": 1, "status": event_type.partition(".")[2]}
        data |= {"incident_key": key if with_key else None, "title": self.service.titles[key]}
        occurred_at = when.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {"event": about | {"occurred_at": occurred_at, "agent": agent, "data": data}}

    def deliver(self, payload):
        body = json.dumps(payload, ensure_ascii=False).encode()
        signed = (hmac.new(secret.encode(), body, hashlib.sha256).hexdigest() for secret in self.secrets)
        headers = {
            "Content-Type": "application/json",
            "X-PagerDuty-Signature": ",".join(f"v1={one}" for one in signed),
            "X-Webhook-Id": str(uuid4()),
        }
        answer = None
        for _ in range(MAX_TRIES):
            try:
                answer = httpx.post(
                    self.url, content=body, headers=headers, timeout=ANSWER_WITHIN, verify=False
                )
            except httpx.TimeoutException:
                continue
            if answer.status_code < 500 and answer.status_code != 429:
                break
        self.dropped += not (answer and answer.is_success)
        return answer
