"""The first page: how the default branches are, the latest runs, open incidents and quarantines."""

import logging

from firstfault.core.branches import default_branch
from firstfault.core.errors import Unavailable
from firstfault.core.identity import Repo, short_hash
from firstfault.core.incidents import CLOSED
from firstfault.core.processing import Host
from firstfault.core.settings.root import Settings
from firstfault.server.api.parameters import Text
from firstfault.server.api.quarantine import QuarantineEntries
from firstfault.server.api.routing import Routes
from firstfault.server.pages.branch import COMMITS
from firstfault.server.pages.display.grid import Grid, grid_of
from firstfault.server.pages.incidents import readable_incidents
from firstfault.server.pages.lists import list_version, readable_repos
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit, unchanged
from firstfault.sinks.clickhouse.branches import branch_history
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.run_lists import RunFilter, list_runs

RECENT_RUNS = 20
BRANCHES = 3  # of the repositories that were last active

log = logging.getLogger(__name__)


def home_page(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    entries = QuarantineEntries(host, settings)

    def glance(repo: Repo) -> tuple[Repo, str, Grid]:
        branch = default_branch(repo, settings.precision, host.tables)
        commits, jobs = branch_history(store, repo, branch, "", COMMITS)
        return repo, branch, grid_of(commits.items, jobs)

    @site.page("/", reads_store=True)
    def home(visit: ThisVisit, chosen_repo: ChosenRepo, seen: Text = "") -> Page:
        incidents = [one for one in readable_incidents(visit, host, chosen_repo) if one.status not in CLOSED]
        always = {"repo": chosen_repo, "incidents": incidents}
        try:
            repos = readable_repos(visit, store)
            shown = [chosen_repo] if chosen_repo else repos
            held = [(repo, one) for repo in shown for one in entries.of_repo(repo) if one.status == "active"]
            if seen == (version := short_hash(list_version(visit, store, shown), incidents, held)):
                return unchanged()
            runs = list_runs(store, shown, RunFilter(), "", RECENT_RUNS)
            branches = [glance(repo) for repo in shown[:BRANCHES]]
        except Unavailable as error:
            log.warning("the home page has no runs: %s", error)
            return visit.page(
                "home.html", 200, **always, version="store down", runs=None, repos=[], branches=[]
            )
        return visit.page(
            "home.html",
            200,
            **always,
            version=version,
            runs=runs,
            repos=repos,
            branches=branches,
            quarantined=held,
        )

    return [home]
