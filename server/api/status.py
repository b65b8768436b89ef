"""The HTTP routes for health and metrics."""

from litestar import Response

from firstfault.core.answers.status import Health
from firstfault.core.damage import TO_CLEAR, open_damage
from firstfault.core.processing import Host
from firstfault.server.api.routing import Routes, api_route
from firstfault.sinks.metrics import Metrics


def monitoring_routes(host: Host, metrics: Metrics) -> Routes:
    """These need no token: they hold nothing that came from CI."""

    @api_route("GET", "/healthz", None)
    def health() -> Response[Health]:
        """With a role that has stalled, or damage to the event log, the same form comes with 503."""
        stalled = {f"{p.role}/{p.topic}": p.problem for p in host.progress() if p.problem}
        damage = [f"{one.text} {TO_CLEAR}" for one in open_damage(host.tables).values()]
        if stalled or damage:
            return Response(Health("stalled" if stalled else "damaged", stalled, damage), status_code=503)
        return Response(Health("ok"))

    @api_route("GET", "/metrics", None, media_type="text/plain")
    def scrape_metrics() -> Response[bytes]:
        return Response(metrics.render(), headers={"Content-Type": metrics.content_type})

    return [health, scrape_metrics]
