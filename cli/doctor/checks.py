"""Which checks the settings call for."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from firstfault.cli.doctor.clickhouse import check_clickhouse
from firstfault.cli.doctor.data import check_data
from firstfault.cli.doctor.github import check_credentials, check_repository
from firstfault.cli.doctor.kafka import check_kafka
from firstfault.cli.doctor.model import check_model
from firstfault.cli.doctor.oncall import check_channel, check_routes
from firstfault.cli.doctor.results import Check
from firstfault.cli.doctor.secrets import check_secrets
from firstfault.cli.doctor.server import check_public_url, check_server
from firstfault.core.settings.github import GitHubSettings
from firstfault.core.settings.root import Settings


def checks_for(
    settings: Settings,
    data: Path,
    port: int | None,
    repos: Sequence[str],
    environ: Mapping[str, str],
    now: float,
) -> Iterator[Check]:
    yield "secrets", check_secrets(settings, environ)
    if not (settings.kafka and settings.clickhouse.url):
        yield "data", check_data(data)
    if settings.kafka:
        yield "kafka", check_kafka(settings.kafka)
    if settings.clickhouse.url:
        yield "clickhouse", check_clickhouse(settings, environ, now)
    if github := settings.github or (GitHubSettings() if repos else None):
        names = repos or github.repos or _gated(settings, github)
        if not names:
            yield "github", check_credentials(github, environ)
        for name in dict.fromkeys(names):
            yield f"github {name}", check_repository(settings, github, name, environ, now)
    if settings.model:
        yield "model", check_model(settings.model, environ)
    yield "on-call", check_routes(settings, now)
    for channel in settings.channels:
        yield f"channel {channel.name}", check_channel(settings, channel, environ)
    server = settings.server
    yield "server", check_server(server.host, server.port if port is None else port)
    if server.public_url:
        yield "server", check_public_url(server.public_url)


def _gated(settings: Settings, github: GitHubSettings) -> list[str]:
    names = (gate.repo.removeprefix(f"{github.repository_host}:") for gate in settings.gates)
    return [name for name in names if ":" not in name]
