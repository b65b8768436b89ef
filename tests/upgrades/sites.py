"""A real server, embedded or on Kafka, at a time that the caller sets. GitHub and the pager are stand-ins."""

import os
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from firstfault.cli.config import DEFAULT_DATA
from firstfault.core.events import codec
from firstfault.core.messages import Topic
from firstfault.transport.ingest import IngestClient
from tests.support.bisection import WORKFLOW
from tests.support.commands import eventually, firstfault
from tests.support.github_fixtures import GitHub
from tests.support.pager_servers import Webhook
from tests.support.servers import Server
from tests.upgrades import contents
from tests.upgrades.story import END, REPO, SEARCHED, sha

# Where the spool's events were meant to go. Nothing is ever sent there.
RUNNERS_SERVER = "https://firstfault.example"


class Site:
    def __init__(self, folder, settings, github, pager):
        self.folder, self.data, self.github, self.pager = folder, folder / DEFAULT_DATA, github, pager
        self._clock = folder / "clock"
        self._clock.touch()
        self.set_time(END)
        pager.clock = self.now
        path = [str(Path(__file__).with_name("clock")), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = {"PYTHONPATH": os.pathsep.join(path), "TEST_CLOCK": str(self._clock)}
        self.env |= github.environ | pager.environ()
        self.server = Server(folder, f'{settings}api_url = "{github.url}"\n', self.env)
        self.http = httpx.Client(base_url=self.server.url, timeout=120, trust_env=False)

    def now(self):
        return self._clock.stat().st_mtime

    def set_time(self, now):
        os.utime(self._clock, (now, now))

    def start(self):
        # The port is open from early on, and a request waits there until the server is ready.
        def answers():
            assert self.server.process.poll() is None, self.server.output()
            with suppress(httpx.TransportError):
                return self.http.get("/healthz").is_success

        self.server.start()
        eventually(answers, "the server to start")
        self.settle()

    def stop(self):
        self.server.process.terminate()
        assert self.server.process.wait() == 0, self.server.output()

    def settle(self):
        def idle():
            before = self.metric("events")
            return not any(self.metric("lag_events").values()) and before == self.metric("events")

        eventually(idle, "every consumer to catch up")

    def deadlines(self):
        sql = "SELECT processor, deadline FROM states WHERE deadline IS NOT NULL"
        return contents.query_log(self.data, sql)

    def events(self, topic):
        return contents.events(self.data, topic)

    def await_deadlines(self):
        eventually(
            lambda: all(at > self.now() for _, at in self.deadlines()), "the deadlines that have passed"
        )
        self.settle()

    def send(self, events):
        """Only the events about jobs, since the route takes no others."""
        with closing(IngestClient(self.server.url)) as client:
            client.publish([event for event in events if event.topic is Topic.JOBS])
        self.settle()

    def only_job(self, run, repo=REPO):
        def settled():
            return [job for job in self.get(f"/api/v1/jobs?run={run}", repo)["jobs"] if job["settled"]]

        [job] = eventually(settled, f"run {run} to settle")
        return job

    def metric(self, name):
        """By consumer."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        [family] = (family for family in families if family.name == f"firstfault_{name}")
        return {"{role}.{topic}".format(**sample.labels): sample.value for sample in family.samples}

    def get(self, route, repo=REPO):
        response = self.http.get(httpx.URL(route).copy_add_param("repo", repo.name))
        assert response.is_success, response.text
        return response.json() if "json" in response.headers["Content-Type"] else response.text

    def command(self, *arguments, **env):
        done = firstfault(*arguments, env=self.env | env, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout


class ClusterSite(Site):
    def __init__(self, folder, settings, github, pager, cluster):
        super().__init__(folder, cluster.toml() + settings, github, pager)
        self.cluster, self.deadlines = cluster, cluster.deadlines

    def settle(self):
        groups = self.metric("events")
        eventually(lambda: self.cluster.is_idle(groups), "every group to catch up")

    def events(self, topic):
        return [codec.decode(value) for *_, value in self.cluster.read(topic)]


@contextmanager
def site_in(folder, settings, cluster=None):
    """The settings must end in their `[github]` section."""
    with ExitStack() as stack:
        github, pager = stack.enter_context(closing(GitHub())), stack.enter_context(closing(Webhook()))
        github.dispatches.add_workflow("probe.yml", WORKFLOW)
        for number in SEARCHED:
            github.dispatches.commit(sha(number))
        parts = folder, settings, github, pager
        site = ClusterSite(*parts, cluster) if cluster else Site(*parts)
        stack.callback(site.server.kill)
        stack.callback(site.http.close)
        yield site
