"""The routes about failures: the lines around one, its history, and those that are flaky."""

from datetime import UTC, datetime
from typing import Annotated

from litestar.params import FromQuery, QueryParameter
from msgspec.structs import replace

from firstfault.core.answers.failures import (
    MAX_AROUND,
    FailedJobAnswer,
    FlakeKind,
    FlakeList,
    History,
    LogLines,
    Share,
)
from firstfault.core.code_owners import owners_of_test
from firstfault.core.errors import InputError
from firstfault.core.events.verdicts import Verdict
from firstfault.core.global_tables import GlobalTables
from firstfault.server.api.parameters import OptionalNumber, PermittedRepo, Text
from firstfault.server.api.routing import Routes, reading
from firstfault.server.auth.access import Access
from firstfault.server.errors import HttpError
from firstfault.sinks.clickhouse import occurrences
from firstfault.sinks.clickhouse.flakes import worst_flakes
from firstfault.sinks.clickhouse.log_view import StoredLog
from firstfault.sinks.clickhouse.queries import run_verdicts
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from firstfault.streams.diagnose.framing.cleaning import last_drawn

LISTED = 10

Seconds = Annotated[int, QueryParameter(ge=0, description="whole seconds since 1970")]
Around = Annotated[int, QueryParameter(ge=0, le=MAX_AROUND, description=f"from 0 to {MAX_AROUND}")]


def failure_routes(store: ReadOnlyStore, access: Access, tables: GlobalTables) -> Routes:
    @reading(access, "/api/v1/flaky")
    def list_flakes(
        repo: PermittedRepo, kind: FromQuery[FlakeKind] = "test", since: Seconds = 0
    ) -> FlakeList:
        flakes = worst_flakes(store, repo, kind, since)
        if kind == "test":
            flakes = [replace(one, owners=owners_of_test(tables, repo, one.name)) for one in flakes]
        return FlakeList(flakes)

    @reading(access, "/api/v1/lines")
    def show_lines(
        repo: PermittedRepo, run: Text, finding: Text, line: OptionalNumber = None, around: Around = 20
    ) -> LogLines:
        """The stored lines on either side of a finding, or of another `line` of its log."""
        jobs = run_verdicts(store, repo, run)
        places = [(job.job.run, one) for job in jobs for one in job.findings if one.id == finding]
        if not places:
            raise HttpError(404, f"run {run} has no finding {finding}")
        attempt, found = max(places, key=lambda place: place[0].attempt)
        line = line or found.line
        window = StoredLog(store, attempt, found.stream).window(max(line - around, 1), line + around, 0)
        return LogLines(line, [(number, last_drawn(text)) for number, text, _ in window])

    @reading(access, "/api/v1/history")
    def show_history(repo: PermittedRepo, test: Text = "", signature: Text = "") -> History:
        """When, where and how often a test has failed, or a signature has occurred."""
        if bool(test) == bool(signature):
            raise InputError("give either `test` or `signature`")
        subject = occurrences.Subject(repo, "test" if test else "signature", test or signature)
        tallies, flakes = occurrences.tallies(store, subject, 0), occurrences.flaky_jobs(store, subject)
        whole = next(iter(tallies["all"]), None)

        def shares(dimension: str) -> list[Share]:
            return [Share(one.value, one.hits, one.jobs) for one in tallies[dimension][:LISTED]]

        return History(
            hits=whole.hits if whole else 0,
            jobs=whole.jobs if whole else 0,
            flakes=len(flakes),
            first_at=whole.first.replace(tzinfo=UTC) if whole else None,
            last_at=whole.last.replace(tzinfo=UTC) if whole else None,
            owners=owners_of_test(tables, repo, test),
            latest=[
                _failed_job(job, (job.job.run.id, job.job.run.attempt, job.job_key) in flakes)
                for job in occurrences.jobs_with(store, subject, "", LISTED).items
            ],
            by_branch=shares("branch"),
            by_job=shares("job"),
            by_runner=shares("runner"),
        )

    return [list_flakes, show_lines, show_history]


def _failed_job(verdict: Verdict, flaked: bool) -> FailedJobAnswer:
    run, at = verdict.job.run, datetime.fromtimestamp(verdict.started_at, UTC)
    return FailedJobAnswer(run.id, run.attempt, verdict.job.name, run.branch, run.sha, run.pr, at, flaked)
