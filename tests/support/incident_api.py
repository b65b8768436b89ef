"""The routes for incidents on a real event log, served from this process."""

import time
from contextlib import closing, contextmanager

from firstfault.core.incidents import INCIDENTS
from firstfault.server.api.incidents import incident_routes
from firstfault.server.api.shifts import shift_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.streams.topology import incident_stage
from firstfault.transport.embedded.host import EmbeddedHost
from tests.support.commands import eventually
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.http import serving
from tests.support.incidents import Duty, finding


@contextmanager
def incident_api(folder):
    """Yield its address, and the id of its one incident."""
    duty = Duty(TOKEN_SETTINGS, now=time.time())
    with closing(EmbeddedHost(folder / "events")) as host:
        host.start([incident_stage(duty.settings)])
        host.publish([duty.verdict("build", sha="600d"), duty.verdict("build", finding("no \x1b[2J member"))])
        ((_, incident),) = eventually(lambda: list(INCIDENTS.scan(host.tables)), "the incident")
        parts = host, Access(duty.settings.server, TOKENS), duty.settings
        routes = [*incident_routes(*parts), *shift_routes(*parts)]
        with serving(web_app(routes)) as url:
            yield url, incident.id
