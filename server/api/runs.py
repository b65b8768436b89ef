"""GET /api/v1/runs, and the parameters that the pages' lists share with it."""

from typing import Annotated

from litestar.di import NamedDependency, Provide
from litestar.params import FromQuery, QueryParameter, SkipValidation

from firstfault.core.answers.runs import RunList, RunResult
from firstfault.server.api.parameters import OptionalNumber, PermittedRepo, Text
from firstfault.server.api.routing import Routes, reading
from firstfault.server.auth.access import Access
from firstfault.sinks.clickhouse.paging import CURSOR
from firstfault.sinks.clickhouse.run_lists import RunFilter, list_runs
from firstfault.sinks.clickhouse.store import Store

PAGE_SIZE = 50
MAX_PAGE_SIZE = 500

Before = Annotated[str, QueryParameter(pattern=f"^({CURSOR})?$", description="the `next` of an earlier page")]
Limit = Annotated[int, QueryParameter(ge=1, le=MAX_PAGE_SIZE, description=f"from 1 to {MAX_PAGE_SIZE}")]
WantedRuns = NamedDependency[SkipValidation[RunFilter]]


async def _wanted(
    pr: OptionalNumber = None,
    branch: Text = "",
    sha: Text = "",
    author: Text = "",
    result: FromQuery[RunResult | None] = None,
    q: Text = "",
) -> RunFilter:
    return RunFilter(pr, branch.strip(), sha.strip(), author.strip(), result, q.strip())


RUN_FILTER = {"wanted": Provide(_wanted)}


def run_routes(store: Store, access: Access) -> Routes:
    @reading(access, "/api/v1/runs", RUN_FILTER)
    def find_runs(
        repo: PermittedRepo, wanted: WantedRuns, before: Before = "", limit: Limit = PAGE_SIZE
    ) -> RunList:
        """The newest first. For the next page, send the answer's `next` as `before`."""
        page = list_runs(store, [repo], wanted, before, limit)
        return RunList(page.items, page.next)

    return [find_runs]
