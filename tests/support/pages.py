"""The built-in pages on a real event log and a real store, served from this process."""

import time
from contextlib import ExitStack, closing, contextmanager

import httpx

from firstfault.core.events.losses import LossPoints
from firstfault.core.identity import Job
from firstfault.core.incidents import INCIDENTS
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.server.pages.routes import page_routes
from firstfault.server.pages.site import Site
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.store import Store
from firstfault.sinks.clickhouse.writer import store_sinks
from firstfault.streams.topology import incident_stage
from firstfault.transport.embedded.host import EmbeddedHost
from tests.support.clickhouse_events import write
from tests.support.commands import eventually
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS, bearer
from tests.support.http import serving
from tests.support.incidents import Duty, finding

# It breaks out of an attribute, a script and a text area, and is a link or a template wherever it can be.
HOSTILE = "\"'></script></textarea><img src=x onerror=alert(1)><a href='https://evil.example'>{{7*7}}%{y}</a>"


class PatientStore(ReadOnlyStore):
    """On a busy machine, a small query can outlast the time that a panel has."""

    def select(self, sql, parameters=None, seconds=300):
        return super().select(sql, parameters, seconds)


class Pages:
    def __init__(self, toml):
        self.duty = Duty(toml + TOKEN_SETTINGS, now=time.time())
        self.clock_offset = 0
        self.url = self.host = self.store = None

    def write(self, *events):
        write(self.store, *events)

    def get(self, path, token="read"):
        # It is plain HTTP, and loading the certificates would cost more than most pages.
        return httpx.get(self.url + path, headers=bearer(token), timeout=300, verify=False)

    def incident(self, job, text):
        """Break a job on the base branch, and return the incident that opens."""
        self.host.publish([self.duty.verdict(job), self.duty.verdict(job, finding(text))])
        return eventually(lambda: self.incident_of(job), "the incident")

    def incident_of(self, job):
        return next((one for _, one in INCIDENTS.scan(self.host.tables) if job in one.problem.jobs), None)


@contextmanager
def served_pages(folder, toml="", boards=DASHBOARDS, stores_events=False, stages=()):
    pages = Pages(toml)
    settings, where = pages.duty.settings, (pages.duty.settings.clickhouse, folder / "store", {})
    with ExitStack() as stack:
        pages.store = stack.enter_context(closing(Store(*where)))
        reader = stack.enter_context(closing(PatientStore(*where, pages.store)))
        pages.host = stack.enter_context(closing(EmbeddedHost(folder / "events")))
        pages.host.start(
            [incident_stage(settings), *stages, *(store_sinks(pages.store) if stores_events else ())]
        )
        site = Site(
            Access(settings.server, TOKENS), settings, boards, lambda: time.time() + pages.clock_offset
        )
        routes = page_routes(site, pages.host, reader, settings)
        pages.url = stack.enter_context(serving(web_app(routes, site.not_found)))
        yield pages


def loss_points(run, case, values, baseline_values):
    steps = tuple(range(1, len(values) + 1))
    series = {
        "steps": steps,
        "lines": steps,
        "values": tuple(values),
        "baseline_values": tuple(baseline_values),
    }
    where = {"job": Job(run, "unit"), "stream": "console", "stream_kind": "console"}
    return LossPoints(at=0, repo=run.repo, case=case, hardware="A100", **where, **series)
