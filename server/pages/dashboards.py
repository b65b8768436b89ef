"""The dashboards. Each panel is a request of its own, so one that is slow or fails holds up no other."""

import logging

import anyio
from anyio import to_thread
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath, SkipValidation

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.dashboards.panel import MAX_ROWS, Dashboard
from firstfault.server.api.parameters import Day, Text
from firstfault.server.api.routing import Routes
from firstfault.server.errors import HttpError, http_error
from firstfault.server.pages.display.panels import FIRST_ROWS, draw
from firstfault.server.pages.display.selection import PERIODS, USUAL_PERIOD, Select, Selection, with_choices
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit
from firstfault.server.requests import AnyRequest

AT_ONCE = 4  # panels; the embedded store shares its cores with the pipeline

log = logging.getLogger(__name__)

AskedBoard = NamedDependency[SkipValidation[tuple[Dashboard, Selection]]]


def dashboard_pages(site: Site, select: Select) -> Routes:
    boards, running = {board.slug: board for board in site.boards}, anyio.CapacityLimiter(AT_ONCE)

    async def asked_board(
        request: AnyRequest,
        visit: ThisVisit,
        slug: FromPath[str],
        period: Text = USUAL_PERIOD,
        until: Day = None,
    ) -> tuple[Dashboard, Selection]:
        if not (board := boards.get(slug)):
            raise HttpError(404, f"there is no such dashboard; choose from {', '.join(boards)}")
        selection = Selection.of(
            board, period, until, lambda name: request.query_params.getall(name, []), visit.now
        )
        if selection.repo:
            visit.readable(selection.repo)
        return board, selection

    dependencies = {"asked": Provide(asked_board)}

    @site.page("/dashboards/{slug:str}", reads_store=True, dependencies=dependencies)
    def show_board(visit: ThisVisit, asked: AskedBoard) -> Page:
        board, selection = asked
        selection, offered = with_choices(board, selection, select, visit.may)
        return visit.page(
            "board.html",
            repo=selection.repo,
            board=board,
            selection=selection,
            offered=offered,
            periods=PERIODS,
        )

    @site.page("/dashboards/{slug:str}/{number:int}", dependencies=dependencies)
    async def show_panel(
        request: AnyRequest, visit: ThisVisit, asked: AskedBoard, number: FromPath[int], part: Text = ""
    ) -> Page:
        """A whole page with the panel and its data, or with `part` only what goes into the dashboard."""
        board, selection = asked
        if not 1 <= number <= len(board.panels):
            raise HttpError(404, f"{board.title} has no panel {number}")
        if not selection.repo:
            raise InputError("the query parameter repo is missing")
        panel, drawn, problem, status = board.panels[number - 1], None, "", 200
        rows = FIRST_ROWS if part else MAX_ROWS
        try:
            drawn = await to_thread.run_sync(draw, panel, selection, select, rows, limiter=running)
        except (Refused, Unavailable) as error:
            log.warning("the panel %r of %s failed: %s", panel.title, board.slug, error)
            problem = "ClickHouse did not answer" if isinstance(error, Unavailable) else str(error)
            status = http_error(request, error).status_code
        template = "panel_body.html" if part else "panel.html"
        shown = {"board": board, "panel": panel, "selection": selection, "drawn": drawn, "problem": problem}
        return visit.page(template, status, repo=selection.repo, number=number, part=part, **shown)

    return [show_board, show_panel]
