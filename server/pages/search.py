"""The page that searches a repository's logs."""

from firstfault.core.answers.runs import LogMatch
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.identity import Run
from firstfault.core.links import log_path
from firstfault.server.api.parameters import OptionalNumber, Text
from firstfault.server.api.routing import Routes
from firstfault.server.api.runs import PAGE_SIZE
from firstfault.server.api.search import checked_search
from firstfault.server.errors import http_error
from firstfault.server.pages.display.log_lines import around_match
from firstfault.server.pages.lists import readable_repos
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit
from firstfault.server.requests import AnyRequest
from firstfault.sinks.clickhouse.paging import Paged
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

PERIODS = {"": "All that is stored", "1d": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}


def search_page(site: Site, store: ReadOnlyStore) -> Routes:
    @site.page("/search", reads_store=True)
    def search(
        request: AnyRequest,
        visit: ThisVisit,
        chosen_repo: ChosenRepo,
        text: Text = "",
        since: Text = "",
        before: OptionalNumber = None,
    ) -> Page:
        """`before` is a match's place, counted from the oldest."""
        repos = readable_repos(visit, store)
        if not (repo := chosen_repo or next(iter(repos), None)):
            return visit.page("no_jobs.html", section="/search")

        def page(status: int = 200, **result: object) -> Page:
            form = {"text": text, "since": since, "periods": {since: since} | PERIODS, "before": before}
            return visit.page("search.html", status, repo=repo, repos=repos, **form, **result)

        def shown(match: LogMatch) -> tuple[LogMatch, str, object]:
            path = log_path(Run(repo, match.run, match.attempt), match.stream, match.line, q=text)
            return match, path, around_match(match.text, text)

        if not text:
            return page()
        try:
            found = checked_search(store, repo, text, True, since, PAGE_SIZE, before)
        except (InputError, Refused, Unavailable) as error:
            return page(http_error(request, error).status_code, refusal=str(error))
        skipped = max(found.jobs - before + 1, 0) if before else 0
        older = found.jobs - skipped - len(found.matches)
        matches = Paged(
            list(map(shown, found.matches)), found.jobs, skipped, str(older + 1) if older > 0 else None
        )
        return page(matches=matches, first=found.first and shown(found.first))

    return [search]
