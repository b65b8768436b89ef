"""The pipeline fed by the local GitHub, on a Rig's clock: real routes, outbox, fetch tasks and senders."""

import hmac
import json
from collections import deque
from contextlib import contextmanager
from uuid import uuid4

import httpx

from firstfault.core.events.bisection import Dispatch
from firstfault.core.events.verdicts import Verdict
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.root import parse_settings
from firstfault.producers.github.schedule import due_polls
from firstfault.server.api import webhooks
from firstfault.server.app import web_app
from firstfault.server.github import fetch_senders
from firstfault.sinks.dispatcher import Dispatcher
from firstfault.sinks.github.dispatches import dispatch_sender
from firstfault.sinks.github.senders import senders_through
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from firstfault.streams.notify.outbox import Outbox
from firstfault.streams.topology import diagnose_stage, incident_stage, report_stage
from firstfault.transport.github.auth import FixedToken
from firstfault.transport.github.client import GitHubClient
from tests.support.http import serving
from tests.support.rig import Rig
from tests.support.runners import TRACEBACK

REPO = "example/models"
SECRET = "a secret for the webhook"


def job_log(output=TRACEBACK, exit_code=1):
    lines = ["##[group]Run python train.py", "python train.py", "##[endgroup]", *output.splitlines()]
    lines += [f"##[error]Process completed with exit code {exit_code}."] if exit_code else []
    return "".join(
        f"2027-01-15T08:00:00.0000000Z {line}\n" for line in [*lines, "Cleaning up orphan processes"]
    )


def deliver(url, event, payload, secret=SECRET, client=httpx):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    headers = {
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid4()),
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
    }
    return client.post(url + webhooks.PATH, content=body, headers=headers, timeout=60)


@contextmanager
def webhook_server(publisher, settings, clock):
    routes = webhooks.webhook_routes(publisher, settings, SECRET, clock)
    with serving(web_app(routes)) as url:
        yield url


class Source(Rig):
    """Nothing happens in the background: `settle` does the fetches and effects that are due, one by one."""

    def __init__(self, github, toml="", incidents=False):
        """`toml` starts inside the [github] section."""
        self.github = github
        text = f'[github]\napi_url = "{github.url}"\nwrite_interval = "0s"\n{toml}'
        self.settings = parse_settings(text, "firstfault.toml")
        self.due = deque()
        notify = Stage("notify", Topic.EFFECTS, [Outbox()], self.due.append)
        stages = [diagnose_stage(self.settings, builtin_rules), report_stage(self.settings)]
        super().__init__(*stages, *([incident_stage(self.settings)] if incidents else []), notify)
        self._http = httpx.Client(verify=False)
        github.clock = self.clock
        self.client = GitHubClient(self.settings.github, FixedToken(github.token), self.clock, lambda _: None)
        self.restart()

    def clock(self):
        return self.now

    def restart(self, settings=None):
        """Forget all that is only in memory, as a crash does."""
        self.due.clear()
        senders = senders_through(self.client, settings or self.settings.github)
        senders[Dispatch] = dispatch_sender(self.client, settings or self.settings.github, self, self.clock)
        fetch_tasks = fetch_senders(self.client, self, self.settings, self.clock)
        self._courier = Dispatcher(self, senders | fetch_tasks, clock=self.clock)

    @contextmanager
    def listening(self):
        with self._http, webhook_server(self, self.settings.github, self.clock) as self.url:
            yield self
        self.client.close()

    def hear(self, deliveries=None, settle=True):
        """Take these webhooks, or else all that GitHub has not sent yet."""
        for event, payload in self.github.take_deliveries() if deliveries is None else deliveries:
            self.now += 0.001
            deliver(self.url, event, payload, client=self._http).raise_for_status()
            if settle:
                self.settle()

    def settle(self):
        while self.due:
            self.now += 0.001
            self._courier._carry(self.due.popleft())

    def later(self, seconds):
        self.wait(seconds)
        self.settle()

    def poll(self, rounds=1):
        for _ in range(rounds):
            self.later(self.settings.github.seconds_between_polls)
            self.publish(due_polls(self.settings.github, self.tables, self.now))
            self.settle()

    def verdicts(self):
        """The newest of each job, by run, attempt and name."""
        newest = {verdict.job_key: verdict for verdict in self.all(Verdict)}.values()
        return sorted(newest, key=lambda v: (v.job.run.id, v.job.run.attempt, v.job.name))

    def comment(self, pr=7):
        (ours,) = [row for row in self.github.comments(REPO, pr) if row["user"]["login"] == self.github.login]
        return ours
