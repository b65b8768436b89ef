"""The branch at a glance."""

from firstfault.core.branches import default_branch
from firstfault.core.processing import Host
from firstfault.core.settings.root import Settings
from firstfault.server.api.parameters import Text
from firstfault.server.api.routing import Routes
from firstfault.server.api.runs import Before
from firstfault.server.pages.display.grid import grid_of
from firstfault.server.pages.lists import list_version, readable_repos
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit, unchanged
from firstfault.sinks.clickhouse.branches import branch_history, branch_names
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

COMMITS = 50


def branch_page(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    @site.page("/branch", reads_store=True)
    def show_branch(
        visit: ThisVisit, chosen_repo: ChosenRepo, branch: Text = "", before: Before = "", seen: Text = ""
    ) -> Page:
        repos = readable_repos(visit, store)
        if not (repo := chosen_repo or next(iter(repos), None)):
            return visit.page("no_jobs.html", section="/branch")
        if seen == (version := list_version(visit, store, [repo])):
            return unchanged()
        branch = branch.strip() or default_branch(repo, settings.precision, host.tables)
        commits, jobs = branch_history(store, repo, branch, before, COMMITS)
        return visit.page(
            "branch.html",
            repo=repo,
            repos=repos,
            version=version,
            branch=branch,
            branches=branch_names(store, repo),
            commits=commits,
            before=before,
            grid=grid_of(commits.items, jobs),
        )

    return [show_branch]
