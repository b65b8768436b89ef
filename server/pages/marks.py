"""Marking a finding right or wrong on its run's page. Like all feedback, it changes no verdict."""

from typing import Annotated, cast, get_args

import anyio
from anyio import to_thread
from litestar.params import URLEncodedBody
from msgspec import Struct

from firstfault.core.errors import Refused
from firstfault.core.events.feedback import Claim, Correction, FindingMarked, Mark
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Blame, Finding
from firstfault.core.identity import Repo
from firstfault.core.incidents import MAX_NOTE
from firstfault.core.links import log_path
from firstfault.core.processing import Publisher
from firstfault.server.api.parameters import PermittedRepo, text
from firstfault.server.api.routing import Routes
from firstfault.server.api.waiting import PATIENCE_SECONDS
from firstfault.server.errors import HttpError
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, Visit, redirect
from firstfault.server.requests import AnyRequest
from firstfault.sinks.clickhouse.marks import StoredMark, run_marks
from firstfault.sinks.clickhouse.queries import run_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.report.commands.parser import categories

POLL_SECONDS = 0.1


class MarkForm(Struct, frozen=True):
    finding: str = ""
    mark: str = ""
    category: str = ""
    blame: str = ""
    note: str = ""


def marker(visit: Visit, repo: Repo) -> str:
    """The visitor's name if they may mark. A token that only reads is no person, and changes nothing."""
    visitor = visit.visitor
    may_mark = visitor and (visitor.by == "proxy" or visit.may(repo, "admin"))
    return visitor.caller.name.lower() if visitor and may_mark else ""


def mark_routes(site: Site, publisher: Publisher, store: ReadOnlyStore, origin: str) -> Routes:
    @site.page("/run", "POST", reads_store=True)
    async def mark_finding(
        request: AnyRequest,
        visit: ThisVisit,
        repo: PermittedRepo,
        run_id: Annotated[str, text("run")],
        data: URLEncodedBody[MarkForm],
    ) -> Page:
        """The form says what the mark is to be, so sending it twice does what sending it once does."""
        if not (author := marker(visit, repo)):
            raise HttpError(403, "marking a finding needs a sign-in as a person, or the permission 'admin'")
        mark, correction = _read(data)
        job, finding = _find(await to_thread.run_sync(run_verdicts, store, repo, run_id), data.finding)

        def stored() -> StoredMark | None:
            marks = run_marks(store, repo, run_id)
            return next((one for one in marks if (one.finding, one.author) == (finding.id, author)), None)

        before = await to_thread.run_sync(stored)
        marked = FindingMarked(
            at=round(
                max(visit.now, before.at + 0.001 if before else 0), 3
            ),  # another server's clock may lead
            repo=repo,
            run=job.job.run,
            author=author,
            mark=mark,
            claim=_claim(job, finding, origin),
            correction=correction,
        )
        await to_thread.run_sync(publisher.publish, [marked])
        with anyio.move_on_after(PATIENCE_SECONDS):
            while not (latest := await to_thread.run_sync(stored)) or latest.at < marked.at:
                await anyio.sleep(POLL_SECONDS)
            return redirect(f"/run?{request.url.query}#marks-{finding.id}")
        raise HttpError(503, "your mark is queued, and will show on the run's page once it is stored")

    return [mark_finding]


def _read(form: MarkForm) -> tuple[Mark, Correction]:
    for name, given, choices in (
        ("mark", form.mark, get_args(Mark)),
        ("category", form.category, ("", *sorted(categories()))),
        ("blame", form.blame, ("", *get_args(Blame))),
    ):
        if given not in choices:
            raise Refused(
                f"there is no {name} {given[:40]!r}; choose from {', '.join(filter(None, choices))}"
            )
    if len(form.note) > MAX_NOTE:
        raise Refused(f"a note has at most {MAX_NOTE:,} characters; go back and shorten it")
    said = (form.category, form.blame, " ".join(form.note.split())) if form.mark == "wrong" else ()
    return cast(Mark, form.mark), Correction(form.finding, *said)


def _find(jobs: list[Verdict], finding_id: str) -> tuple[Verdict, Finding]:
    for job in jobs:
        for finding in job.findings:
            if finding.id == finding_id:
                return job, finding
    raise HttpError(404, "this run no longer has that finding; go back and reload the page")


def _claim(job: Verdict, finding: Finding, origin: str) -> Claim:
    own_page = origin and finding.stream and origin + log_path(job.job.run, finding.stream, finding.line)
    return Claim(
        finding=finding.id,
        category=finding.category,
        rule=finding.rule,
        blame=finding.blame,
        analysis=job.analysis,
        workflow=job.job.run.workflow,
        job=job.job.name,
        url=own_page or job.job.url,
        text=finding.text,
        excerpt=finding.excerpt,
    )
