"""Joins an event log, the stages, the sinks and the HTTP routes into one running process."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from litestar import Litestar

from firstfault.core.errors import Unavailable
from firstfault.core.events.effects import Sender
from firstfault.core.events.explanations import AskModel
from firstfault.core.processing import Host, Sink, Stage
from firstfault.core.roles import Role
from firstfault.core.settings.root import Settings
from firstfault.server.api.baseline_changes import baseline_change_routes
from firstfault.server.api.baselines import baseline_routes
from firstfault.server.api.failures import failure_routes
from firstfault.server.api.gate import gate_routes
from firstfault.server.api.incidents import incident_routes
from firstfault.server.api.ingest import ingest_routes
from firstfault.server.api.kpis import kpi_routes
from firstfault.server.api.pagerduty import pagerduty_routes, webhook_secrets
from firstfault.server.api.pull_requests import pull_request_routes
from firstfault.server.api.quarantine import quarantine_routes
from firstfault.server.api.results import result_routes
from firstfault.server.api.routing import Routes, error_answer
from firstfault.server.api.runs import run_routes
from firstfault.server.api.search import search_routes
from firstfault.server.api.shifts import shift_routes
from firstfault.server.api.status import monitoring_routes
from firstfault.server.api.stops import stop_routes
from firstfault.server.api.tolerance import tolerance_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access, is_exposed
from firstfault.server.auth.guessing import refuse_guessable
from firstfault.server.github import GitHubParts
from firstfault.server.hosts import open_host
from firstfault.server.pages.routes import page_routes
from firstfault.server.pages.site import Site
from firstfault.server.rule_files import watched_rules
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.store import Store
from firstfault.sinks.clickhouse.writer import store_sinks
from firstfault.sinks.dispatcher import Dispatcher
from firstfault.sinks.metrics import Metrics
from firstfault.sinks.model.chat import Chat
from firstfault.sinks.model.sender import ask_model
from firstfault.sinks.pagers.senders import page_senders
from firstfault.streams.topology import diagnose_stage, incident_stage, notify_stage, report_stage


@contextmanager
def running_pipeline(
    settings: Settings,
    data: Path,
    roles: Collection[Role],
    environ: Mapping[str, str],
    senders: Mapping[type, Sender] | None = None,
) -> Iterator[Litestar]:
    """Yield the web application while the roles run. `senders` replace those that the settings give."""
    # Whatever can refuse the settings comes before anything is written to disk.
    github = GitHubParts(settings, roles, environ)
    access = Access(settings.server, environ, github.job_tokens) if Role.API in roles else None
    if access and settings.github and is_exposed(settings.server):
        for variable in filter(None, (settings.github.webhook_secret_env, settings.github.hook_secret_env)):
            refuse_guessable(variable, environ[variable].strip())
    pagerduty_secrets = webhook_secrets(settings, environ) if access else {}
    site = Site(access, settings) if access else None
    pagers = page_senders(settings, environ) if Role.NOTIFY in roles else {}
    chat = Chat(settings.model, environ) if settings.model and Role.NOTIFY in roles else None
    consumers: list[Stage | Sink] = []
    if Role.DIAGNOSE in roles:
        consumers.append(diagnose_stage(settings, watched_rules(settings.diagnosis)))
    if Role.REPORT in roles:
        consumers.append(report_stage(settings))
    if Role.INCIDENTS in roles:
        consumers.append(incident_stage(settings))

    with ExitStack() as used_by_host, closing(open_host(settings, data)) as host, ExitStack() as using_host:
        metrics = Metrics(host.progress, host.tables)
        routes = [*monitoring_routes(host, metrics), *github.routes(host)]
        routes += pagerduty_routes(host, settings.people, pagerduty_secrets)
        if access or Role.STORE in roles:
            store = used_by_host.enter_context(closing(Store(settings.clickhouse, data / "store", environ)))
            # A store that is down is migrated when it comes back; alerts must flow meanwhile.
            with suppress(Unavailable):
                store.migrate()
            consumers += store_sinks(store) if Role.STORE in roles else []
            if access and site:
                reader = ReadOnlyStore(settings.clickhouse, data / "store", environ, store)
                used_by_host.callback(reader.close)
                routes += _api_routes(host, store, access, settings)
                routes += failure_routes(reader, access, host.tables)
                routes += page_routes(site, host, reader, settings)
        if Role.NOTIFY in roles:
            model: dict[type, Sender] = {AskModel: partial(ask_model, chat, host)} if chat else {}
            all_senders = {**github.senders(host), **pagers, **model, **(senders or {})}
            dispatcher = Dispatcher(host, all_senders, metrics.attempted)
            using_host.callback(dispatcher.close)
            consumers.append(notify_stage(settings, dispatcher.dispatch))
        host.start(consumers)
        using_host.enter_context(github.polling(host))
        yield web_app(routes, site.not_found if site else error_answer)


def _api_routes(host: Host, store: Store, access: Access, settings: Settings) -> Routes:
    return [
        *ingest_routes(host, access, settings.server),
        *result_routes(store, access),
        *run_routes(store, access),
        *search_routes(store, access),
        *incident_routes(host, access, settings),
        *shift_routes(host, access, settings),
        *kpi_routes(host, access),
        *quarantine_routes(host, access, settings),
        *stop_routes(host, access),
        *pull_request_routes(host, access),
        *baseline_routes(host, access, settings),
        *baseline_change_routes(host, access, settings),
        *gate_routes(host, access, settings),
        *tolerance_routes(host, store, access, settings.precision),
    ]
