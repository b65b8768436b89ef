"""The stored jobs behind an incident of any kind."""

from firstfault.core.events.verdicts import Verdict
from firstfault.core.incidents import MAX_NAMES, Incident, Kind
from firstfault.sinks.clickhouse.columns import OF_REPO, milliseconds, repo_columns
from firstfault.sinks.clickhouse.occurrences import jobs_where
from firstfault.sinks.clickhouse.paging import Paged
from firstfault.sinks.clickhouse.store import Store

# It began with its first bad commit. Without one, a day before it opened takes in the longest job.
_DURING = f"""toUnixTimestamp64Milli(started_at) BETWEEN least({{opened:Int64}} - 86400000, ifNull((
    SELECT minOrNull(toUnixTimestamp64Milli(started_at)) FROM job_rows
    WHERE {OF_REPO} AND sha != ''
        AND lower(sha) = {{first_bad:String}} AND branch = {{branch:String}}
), {{opened:Int64}})) AND {{closed:Int64}}"""
_IS_NAMED = "(empty({jobs:Array(String)}) OR has({jobs:Array(String)}, substringUTF8(job, 1, 100)))"
_ON_BRANCH = "pr IS NULL AND substringUTF8(branch, 1, 100) = {branch:String}"
# An incident lists no generic signatures, so those count only where it is known to have been.
_SHOWS_IT = f"""{_DURING} AND {_IS_NAMED} AND {{runner:String}} IN ('', substringUTF8(runner, 1, 100)) AND (
    arrayExists(
        (signature, generic, role, rule) -> (role != 'forgiven' OR rule = 'loss-check') AND if(
            generic AND (empty({{signatures:Array(String)}}) OR lower(sha) = {{first_bad:String}}),
            {_ON_BRANCH} OR has({{prs:Array(Int64)}}, ifNull(pr, 0)),
            has({{signatures:Array(String)}}, signature)),
        `findings.signature`, `findings.generic`, `findings.role`, `findings.rule`)
    OR {_ON_BRANCH} AND hasAny(`kpis.series_id`, {{signatures:Array(String)}}))"""
# Nothing failed in these two. They lead to the last jobs that gave results, and to the merged losses.
_OTHER_KINDS: dict[Kind, str] = {
    "silence": f"{_IS_NAMED} AND {_ON_BRANCH} AND toUnixTimestamp64Milli(started_at) <= {{closed:Int64}}",
    "promotion": """has({prs:Array(Int64)}, ifNull(pr, 0)) AND arrayExists(
        (name, on) -> has({jobs:Array(String)}, substringUTF8(concat(name, ' (', on, ')'), 1, 100))
            OR empty({jobs:Array(String)}), `losses.case`, `losses.hardware`)""",
}


def jobs_of_incident(store: Store, incident: Incident, before: str, limit: int) -> Paged[Verdict]:
    """The newest come first."""
    problem = incident.problem
    values = {
        **repo_columns(incident.repo),
        **{name: getattr(problem, name) for name in ("branch", "runner", "first_bad")},
        "signatures": list(problem.signatures),
        "prs": list(problem.prs),
        "jobs": list(problem.jobs) if len(problem.jobs) < MAX_NAMES else [],  # a full list may lack some
        "opened": milliseconds(incident.opened_at),
        "closed": milliseconds(incident.conclusion.at if incident.conclusion else float("inf")),
    }
    return jobs_where(store, _OTHER_KINDS.get(problem.kind, _SHOWS_IT), values, before, limit)
