"""The pages of a failure's signature and of a test: when, where and how often, and every occurrence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date

from litestar.exceptions import HTTPException
from litestar.params import URLEncodedBody

from firstfault.core.answers.quarantine import QuarantineAnswer
from firstfault.core.code_owners import owners_of_test
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Run, short_hash
from firstfault.core.links import log_path, path_of_test, run_path
from firstfault.core.processing import Host
from firstfault.core.settings.root import Settings
from firstfault.core.times import DAY
from firstfault.dashboards.panel import Unit
from firstfault.server.api.incidents import known_incidents
from firstfault.server.api.parameters import Number, PermittedRepo, Text
from firstfault.server.api.quarantine import QuarantineEntries
from firstfault.server.api.routing import Routes
from firstfault.server.api.runs import PAGE_SIZE, Before
from firstfault.server.errors import HttpError, http_error
from firstfault.server.pages.display.charts import Chart, ChartSeries, on_time_axis
from firstfault.server.pages.display.occurrences import occurrence
from firstfault.server.pages.lists import list_version
from firstfault.server.pages.quarantine import QuarantineForm, apply_form
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, Visit, redirect, unchanged
from firstfault.server.requests import AnyRequest
from firstfault.sinks.clickhouse import browsing, occurrences
from firstfault.sinks.clickhouse.flakes import worst_flakes
from firstfault.sinks.clickhouse.log_view import StoredLog
from firstfault.sinks.clickhouse.occurrences import FlakyJob, HitCount, Subject
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore

WEEK = 7 * DAY

_BLANK_FORM = QuarantineForm()


def failure_pages(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    entries = QuarantineEntries(host, settings)

    def show(
        visit: Visit,
        subject: Subject,
        before: str = "",
        seen: str = "",
        typed: QuarantineForm = _BLANK_FORM,
        refusal: HTTPException | None = None,
    ) -> Page:
        incidents, entry = known_incidents(host.tables, subject.repo), _entry(entries, subject)
        if seen == (version := short_hash(list_version(visit, store, [subject.repo]), incidents, entry)):
            return unchanged()
        tallies = occurrences.tallies(store, subject, visit.now - WEEK)
        jobs = occurrences.jobs_with(store, subject, before, PAGE_SIZE)
        flakes = occurrences.flaky_jobs(store, subject)
        rates = worst_flakes(store, subject.repo, subject.kind) if flakes else []
        is_test = subject.kind == "test"
        signatures = occurrences.signatures_beside(store, subject) if is_test else {subject.name}
        return visit.page(
            f"{subject.kind}.html",
            refusal.status_code if refusal else 200 if is_test or entry or tallies["all"] else 404,
            repo=subject.repo,
            version=version,
            is_live=False,
            subject=subject,
            tallies=tallies,
            flakes=flakes,
            flake=next((one for one in rates if one.name == subject.name), None),
            chart=_chart(tallies["day"], flakes.values(), visit.now),
            incidents=[one for one in incidents if signatures.intersection(one.problem.signatures)],
            entry=entry,
            owners=owners_of_test(host.tables, subject.repo, subject.name),
            may_act=visit.may(subject.repo, "admin"),
            typed=typed,
            refusal=refusal and refusal.detail,
            jobs=jobs,
            before=before,
            occurrences=[occurrence(subject, job) for job in jobs.items],
        )

    @site.page("/signature", reads_store=True)
    def show_signature(
        visit: ThisVisit, repo: PermittedRepo, id: Text, before: Before = "", seen: Text = ""
    ) -> Page:
        return show(visit, Subject(repo, "signature", id), before, seen)

    @site.page("/test", reads_store=True)
    def show_test(
        visit: ThisVisit, repo: PermittedRepo, name: Text, before: Before = "", seen: Text = ""
    ) -> Page:
        return show(visit, Subject(repo, "test", name), before, seen)

    @site.page("/test", "POST", reads_store=True)
    def change_quarantine(
        request: AnyRequest,
        visit: ThisVisit,
        repo: PermittedRepo,
        name: Text,
        data: URLEncodedBody[QuarantineForm],
    ) -> Page:
        if not (visit.visitor and visit.may(repo, "admin")):
            raise HttpError(403, "changing a test's quarantine needs the permission 'admin'")
        try:
            apply_form(entries, repo, name, data, visit.visitor.caller.name)
        except (HttpError, InputError, Refused, Unavailable) as error:
            # The form comes back filled in, so that nothing typed is lost.
            return show(visit, Subject(repo, "test", name), typed=data, refusal=http_error(request, error))
        return redirect(path_of_test(repo, name))

    @site.page("/test/line", reads_store=True)
    def to_line_of_test(repo: PermittedRepo, name: Text, run: Text, attempt: Number, job: Text) -> Page:
        """It is a step of its own, so that a list of occurrences reads no logs."""
        jobs = browsing.attempt_verdicts(store, Run(repo, run, attempt))
        if not (found := next((one for one in jobs if one.job_key == job), None)):
            raise HttpError(404, "this job is not stored; it may have passed its retention")
        return redirect(_first_mention(store, found, name))

    return [show_signature, show_test, change_quarantine, to_line_of_test]


def _entry(entries: QuarantineEntries, subject: Subject) -> QuarantineAnswer | None:
    if subject.kind == "test":
        return entries.of_test(subject.repo, subject.name)
    return next((one for one in entries.of_repo(subject.repo) if one.signature == subject.name), None)


def _first_mention(store: ReadOnlyStore, job: Verdict, test: str) -> str:
    """A log may print less of a test's id than a report does, or nothing of one that passed on a retry."""
    run = job.job.run
    for text in dict.fromkeys(filter(None, (test, test.rpartition("::")[2]))):
        for stream in job.streams:
            if StoredLog(store, run, stream.id).search(text).total:
                return log_path(run, stream.id, q=text)
    return run_path(run, job.job_key)


def _chart(days: Sequence[HitCount], flakes: Iterable[FlakyJob], now: float) -> Chart:
    flaked = Counter(flake.started_at.date() for flake in flakes)
    others, flaky = ChartSeries("Not seen to pass on a rerun"), ChartSeries("Flaked")
    for tally in sorted(days):
        day = date.fromisoformat(tally.value)
        others.add(on_time_axis(day), tally.hits - flaked[day])
        flaky.add(on_time_axis(day), flaked[day])
    period = (on_time_axis(now - 2 * WEEK), on_time_axis(now))
    series = [one for one in (others, flaky) if any(one.y)]
    return Chart(
        "Jobs in which it occurred, by day",
        "stacks",
        series,
        Unit.NUMBER,
        x_range=period,
        bar_seconds=int(DAY),
    )
