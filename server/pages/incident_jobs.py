"""Where an incident leads: its jobs, their lines, and the pages of its errors, tests, loss cases and KPIs.

All come from stored jobs, so each link has a page. The incident's own page loads them as a panel, and so
never waits for the store.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from firstfault.core.categories import category_label
from firstfault.core.errors import Unavailable
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.incidents import Incident, Problem
from firstfault.core.kpis import Kpi
from firstfault.core.links import kpi_path, log_path, loss_path, path_of_test, run_path, signature_path
from firstfault.core.losses import FAILING
from firstfault.core.processing import Host
from firstfault.server.api.incidents import find_incident
from firstfault.server.api.parameters import PermittedRepo, Text
from firstfault.server.api.routing import Routes
from firstfault.server.api.runs import PAGE_SIZE, Before
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import Page, ThisVisit, Visit
from firstfault.sinks.clickhouse.incident_jobs import jobs_of_incident
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.diagnose.losses.findings import LOSS_CHECK_RULE


class Lead(NamedTuple):
    kind: str
    name: str
    path: str


class IncidentJob(NamedTuple):
    job: Verdict
    finding: Finding | None
    kpis: list[Kpi]
    path: str  # of its line, or else of its log


def incident_job_pages(site: Site, host: Host, store: ReadOnlyStore) -> Routes:
    def show(visit: Visit, template: str, incident: Incident, before: str) -> Page:
        jobs = jobs_of_incident(store, incident, before, PAGE_SIZE)
        rows = [_row(incident.problem, job) for job in jobs.items]
        leads = Counter(lead for row in rows for lead in _leads(incident.problem, row))
        found = {"jobs": jobs, "rows": rows, "leads": [lead for lead, _ in leads.most_common()]}
        return visit.page(template, 200, repo=incident.repo, incident=incident, before=before, **found)

    @site.page("/incident/jobs", reads_store=True)
    def show_jobs(visit: ThisVisit, repo: PermittedRepo, id: Text, before: Before = "") -> Page:
        return show(visit, "incident_jobs.html", find_incident(host.tables, repo, id), before)

    @site.page("/incident/panel", reads_store=True)
    def show_panel(visit: ThisVisit, repo: PermittedRepo, id: Text) -> Page:
        incident = find_incident(host.tables, repo, id)
        try:
            return show(visit, "incident_panel.html", incident, "")
        except Unavailable:
            return visit.page("incident_panel.html", 503, jobs=None)

    return [show_jobs, show_panel]


def _row(problem: Problem, job: Verdict) -> IncidentJob:
    counted = [one for one in job.findings if one.role != "forgiven" or one.rule == LOSS_CHECK_RULE]
    own = (one for one in counted if one.signature in problem.signatures)
    finding = next(own, None) or next((one for one in counted if one.generic), None)
    logs, run = [stream.id for stream in job.streams if stream.lines], job.job.run
    if finding and finding.stream in logs:
        path = log_path(run, finding.stream, finding.line)
    else:  # the run's page quotes what came from a JUnit report or from the CI
        path = log_path(run, logs[0]) if logs and not finding else run_path(run, job.job_key)
    return IncidentJob(job, finding, [kpi for kpi in job.kpis if _is_about(problem, kpi)], path)


def _is_about(problem: Problem, kpi: Kpi) -> bool:
    fails = kpi.rule.active and kpi.level is not None and kpi.rule.fails(kpi.value, kpi.level)
    is_named = kpi.series_id in problem.signatures or (problem.kind == "kpi" and fails)
    return bool(kpi.series_id) and (is_named or problem.kind == "silence")


def _leads(problem: Problem, row: IncidentJob) -> Iterator[Lead]:
    job, repo = row.job, row.job.repo
    is_loss = bool(row.finding and row.finding.rule == LOSS_CHECK_RULE)
    for check in job.loss_checks:
        name = f"{check.case} ({check.hardware})"
        if check.final and (name in problem.jobs or (is_loss and check.verdict in FAILING)):
            yield Lead("Loss case", name, loss_path(repo, check.case, check.hardware, problem.branch))
    for kpi in row.kpis:
        name = f"{kpi.name} of {job.job.name}" + (f", {kpi.step}" if kpi.step else "")
        yield Lead("KPI", name, kpi_path(repo, kpi.series_id))
    if row.finding and not is_loss:  # each curve has a signature of its own, so its case says more
        category, signature = category_label(row.finding.category, "en"), row.finding.signature
        yield Lead(category, signature[:8], signature_path(repo, signature))
        for test in job.failed_tests:
            if test not in job.knock_on_tests:
                yield Lead("Test", test, path_of_test(repo, test))
