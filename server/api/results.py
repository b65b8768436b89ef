"""The HTTP routes that list what the store holds: verdicts, and how analyses were judged."""

from firstfault.core.answers.feedback import Accuracy, DisputeList
from firstfault.server.api.parameters import PermittedRepo, Text
from firstfault.server.api.routing import Routes, reading
from firstfault.server.auth.access import Access
from firstfault.server.summaries import stored_summary
from firstfault.sinks.clickhouse.accuracy import accuracy, disputes
from firstfault.sinks.clickhouse.queries import run_verdicts
from firstfault.sinks.clickhouse.store import Store
from firstfault.streams.report.summary.json import run_json
from firstfault.streams.report.summary.json_types import RunJson
from firstfault.streams.report.summary.run import latest_attempts


def result_routes(store: Store, access: Access) -> Routes:
    @reading(access, "/api/v1/jobs")
    def list_jobs(repo: PermittedRepo, run: Text) -> RunJson:
        """The answer is that of `firstfault analyze --format json`."""
        return run_json(stored_summary(store, latest_attempts(run_verdicts(store, repo, run))))

    @reading(access, "/api/v1/feedback/accuracy")
    def show_accuracy(repo: PermittedRepo) -> Accuracy:
        return accuracy(store, repo)

    @reading(access, "/api/v1/feedback/disputes")
    def list_disputes(repo: PermittedRepo) -> DisputeList:
        return DisputeList(disputes(store, repo))

    return [list_jobs, show_accuracy, list_disputes]
