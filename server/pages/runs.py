"""The list of runs, and a pull request's page."""

from collections.abc import Sequence
from typing import get_args

from firstfault.core.answers.runs import ListedRun, RunResult
from firstfault.core.identity import short_hash
from firstfault.core.processing import Host
from firstfault.core.settings.gate import gates_by_repo
from firstfault.core.settings.root import Settings
from firstfault.server.api.gate import gate_view
from firstfault.server.api.parameters import Number, PermittedRepo, Text
from firstfault.server.api.routing import Routes
from firstfault.server.api.runs import PAGE_SIZE, RUN_FILTER, Before, WantedRuns
from firstfault.server.pages.display.gate import shown_gate
from firstfault.server.pages.lists import list_version, readable_repos
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit, unchanged
from firstfault.sinks.clickhouse.occurrences import tests_named
from firstfault.sinks.clickhouse.pull_requests import jobs_of_cases, pull_request
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.sinks.clickhouse.run_lists import RunFilter, attempt_results, list_runs
from firstfault.streams.history.merges import merges_of

MAX_TESTS = 10


def run_list_pages(site: Site, host: Host, store: ReadOnlyStore, settings: Settings) -> Routes:
    gated = gates_by_repo(settings.gates)

    @site.page("/runs", reads_store=True, dependencies=RUN_FILTER)
    def show_runs(
        visit: ThisVisit, chosen_repo: ChosenRepo, wanted: WantedRuns, before: Before = "", seen: Text = ""
    ) -> Page:
        repos = readable_repos(visit, store)
        searched = [chosen_repo] if chosen_repo else repos
        if seen == (version := list_version(visit, store, searched)):
            return unchanged()
        may_name_test = not before and any(map(str.isalpha, wanted.q))
        tests, test_count = tests_named(store, searched, wanted.q, MAX_TESTS) if may_name_test else ([], 0)
        return visit.page(
            "runs.html",
            repo=chosen_repo,
            repos=repos,
            version=version,
            wanted=wanted,
            results=get_args(RunResult),
            runs=list_runs(store, searched, wanted, before, PAGE_SIZE),
            before=before,
            tests=tests,
            test_count=test_count,
        )

    @site.page("/pull-request", reads_store=True)
    def show_pull_request(
        visit: ThisVisit, repo: PermittedRepo, pr: Number, before: Before = "", seen: Text = ""
    ) -> Page:
        gate = gate_view(host.tables, settings, repo, pr) if repo.key in gated else None
        known = pull_request(store, repo, pr)
        if gate and gate.phase == "unknown" and known and known.state != "open":
            gate = None  # the store keeps a pull request for longer than its gate is kept
        if seen == (version := short_hash(list_version(visit, store, [repo]), known, gate)):
            return unchanged()
        runs = list_runs(store, [repo], RunFilter(pr=pr), before, PAGE_SIZE)
        # An incident's suspects come from these, and the store may never have heard of one.
        merge = next((one for one in merges_of(repo, host.tables) if one.pr == pr), None)
        return visit.page(
            "pull_request.html",
            200 if known or runs.items or merge else 404,
            merge=merge,
            repo=repo,
            version=version,
            pr=pr,
            known=known,
            gate=gate and shown_gate(gate),
            checked_in=jobs_of_cases(store, repo, pr, gate.head) if gate else {},
            runs=runs,
            before=before,
            pushes=_pushes(runs.items, known.head if known and not before else ""),
            attempts=attempt_results(store, repo, [one.run for one in runs.items if one.attempt > 1]),
        )

    return [show_runs, show_pull_request]


def _pushes(runs: Sequence[ListedRun], head: str) -> dict[str, list[ListedRun]]:
    """The head comes first, even with no run, so that an older push's result is not taken for its."""
    pushes: dict[str, list[ListedRun]] = {head: []} if head else {}
    for run in runs:
        sha = run.sha.lower()
        pushes.setdefault(head if sha and head.startswith(sha) else sha, []).append(run)
    return pushes
