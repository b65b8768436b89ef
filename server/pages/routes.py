"""Every page."""

from firstfault.core.processing import Host
from firstfault.core.settings.root import Settings
from firstfault.server.api.routing import Routes
from firstfault.server.pages.assets import asset_routes
from firstfault.server.pages.branch import branch_page
from firstfault.server.pages.dashboards import dashboard_pages
from firstfault.server.pages.failures import failure_pages
from firstfault.server.pages.home import home_page
from firstfault.server.pages.incidents import incident_pages
from firstfault.server.pages.kpi import kpi_page
from firstfault.server.pages.log import log_page
from firstfault.server.pages.loss import loss_page
from firstfault.server.pages.marks import mark_routes
from firstfault.server.pages.on_call import on_call_pages
from firstfault.server.pages.run import run_page
from firstfault.server.pages.runs import run_list_pages
from firstfault.server.pages.search import search_page
from firstfault.server.pages.sign_in import sign_in_pages
from firstfault.server.pages.site import Site
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore


def page_routes(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    return [
        *home_page(site, host, store, settings),
        *run_list_pages(site, host, store, settings),
        *branch_page(site, host, store, settings),
        *failure_pages(site, host, store, settings),
        *search_page(site, store),
        *run_page(site, store),
        *mark_routes(site, host, store, settings.server.origin),
        *log_page(site, store),
        *loss_page(site, store),
        *kpi_page(site, host, store),
        *dashboard_pages(site, store.select),
        *incident_pages(site, host, store, settings),
        *on_call_pages(site, host, settings),
        *sign_in_pages(site),
        *asset_routes(),
    ]
