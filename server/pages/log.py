"""The log viewer. It shows a window of lines, so the length of a log costs neither side anything."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.identity import Run, short_hash
from firstfault.server.api.parameters import Number, OptionalNumber, PermittedRepo, Text, number, text
from firstfault.server.api.routing import Routes
from firstfault.server.pages.display.log_lines import ShownLine, around_match, read_line
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, unchanged
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.log_view import StoredLog
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.report.summary.run import as_shown

WINDOW = 500  # lines
PAST_ANY_END = 999_999_999  # a start that a growing log never reaches, so the page stays at its end


class LogRow(NamedTuple):
    number: int
    line: ShownLine
    shortened: bool
    missing: int  # lines before this one that never arrived
    in_finding: bool
    is_cause: bool


def log_page(site: Site, store: ReadOnlyStore) -> Routes:
    @site.page("/log", reads_store=True)
    def show_log(
        visit: ThisVisit,
        repo: PermittedRepo,
        run_id: Annotated[str, text("run")],
        stream: Text,
        attempt: Number = 1,
        line: OptionalNumber = None,
        start: Annotated[int | None, number("from")] = None,
        wanted: Annotated[str, text("q")] = "",
        seen: Text = "",
    ) -> Page:
        run = Run(repo, run_id, attempt)
        log = StoredLog(store, run, stream)
        job = next(map(as_shown, browsing.attempt_verdicts(store, run, stream)), None)
        findings = [finding for finding in job.findings if finding.stream == stream] if job else []
        total = log.last_line()
        is_silent = job is not None and _printed_nothing(job, stream)
        version = short_hash(total, job and job.version)
        if seen == version:
            return unchanged()
        matches = log.search(wanted, line or 0) if wanted else None
        found = matches.lines if matches else {}
        chosen = line or next(iter(found), 0) or _failing_line(findings)
        first = _first_line(start, chosen, total)
        last = min(first + WINDOW - 1, total)
        return visit.page(
            "log.html",
            200 if total or findings or is_silent else 404,
            repo=repo,
            run=job.job.run if job else run,
            stream=stream,
            job=job,
            findings=findings,
            version=version,
            is_live=not (job.settled if job else total),
            total=total,
            is_silent=is_silent,
            first=first,
            last=last,
            window=WINDOW,
            past_any_end=PAST_ANY_END,
            chosen=chosen,
            opens_at=start or chosen,  # with no such line, at the end
            rows=_rows(log.window(first, last, chosen), first, chosen, findings),
            wanted=wanted,
            matches=matches,
            found=[(place, around_match(words, wanted)) for place, words in found.items()],
        )

    return [show_log]


def _printed_nothing(job: Verdict, stream: str) -> bool:
    """A JUnit report counts as a rank's file with no lines."""
    return not job.partial and any(s.id == stream and s.kind != "rank" and not s.lines for s in job.streams)


def _failing_line(findings: Sequence[Finding]) -> int:
    return next((finding.line for finding in findings if finding.role != "forgiven"), 0)


def _first_line(asked: int | None, chosen: int, total: int) -> int:
    """With nothing to open at, a log opens at its end."""
    last_window = total - WINDOW + 1
    if asked and asked <= total:
        return asked
    return max(1, min(chosen - WINDOW // 2, last_window) if chosen and not asked else last_window)


def _rows(
    lines: Sequence[tuple[int, bytes, bool]], first: int, chosen: int, findings: Sequence[Finding]
) -> list[LogRow]:
    rows, expected = [], first
    for line, data, was_cut in lines:
        shown = read_line(data, whole=line == chosen)
        in_finding = any(finding.lines[0] <= line <= finding.lines[1] for finding in findings)
        is_cause = any(finding.line == line for finding in findings)
        rows.append(
            LogRow(line, shown, bool(was_cut) or shown.redrawn, line - expected, in_finding, is_cause)
        )
        expected = line + 1
    return rows
