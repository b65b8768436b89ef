"""For whoever is on duty: what is open, how fast is it taken up, and did the pages get through?"""

from firstfault.dashboards.boards.shared import (
    OF_REPO,
    REPO,
    among,
    choices,
    ci_link,
    headline,
    links,
    median,
    page,
    seconds,
)
from firstfault.dashboards.panel import Dashboard, Kind, Panel, Unit

_NONE = "No incident opened in this period."
_NOT_TAKEN_UP = "No urgent incident of this period has been acknowledged."
_NOT_RESOLVED = "No incident was resolved in this period."
_ALL_DELIVERED = "Every page of this period got through."

_CHOSEN = f"incidents WHERE {OF_REPO} AND {among('branch', 'workflow')}"
_OPEN = f"{_CHOSEN} AND status != 'resolved'"
_RESOLVED = f"{_CHOSEN} AND status = 'resolved' AND $__timeFilter(resolved_at)"
_TO_RESOLVE = seconds("opened_at", "resolved_at")
_TITLE = """replaceAll(title, '`', '') AS "Incident\""""
_LINKS = f"{ci_link('url')}, {page('/incident', id='id')}"

# The others wait for the digest, and nobody is expected to hurry.
_TAKEN_UP = f"""(
    SELECT opened_at, {seconds("opened_at", "first_act")} AS waited
    FROM (SELECT id, opened_at FROM {_CHOSEN} AND urgent AND $__timeFilter(opened_at)) AS opened
    JOIN (
        SELECT incident AS id, min(at) AS first_act FROM incident_history
        WHERE {OF_REPO} AND actor != '' AND action IN ('ack', 'mitigate', 'resolve') GROUP BY id
    ) AS acts USING id
)"""

# One row for each incident and midnight at which its history leaves it open. Days count from 1970.
_CARRIED = f"""(
    SELECT id, toDateTime((midnight - 1) * 86400, 'UTC') AS day
    FROM (
        SELECT incident AS id, arraySort(groupArray((number, at, status))) AS entries
        FROM incident_history WHERE {OF_REPO} GROUP BY id
    ) AS histories
    JOIN (
        SELECT id, toUInt32(greatest(toDateTime(opened_at), $__fromTime)) AS since,
            toUInt32(least(ifNull(toDateTime(resolved_at), now()), $__toTime)) AS until
        FROM {_CHOSEN}
    ) AS spans USING id
    ARRAY JOIN range(intDiv(since, 86400) + 1, intDiv(until, 86400) + 1) AS midnight
    WHERE arrayLast(entry -> toUInt32(entry.2) < midnight * 86400, entries).3 NOT IN ('resolved', 'withdrawn')
)"""

# A page is tried until it gets through, so only its last try tells. Storms and digests have no branch.
_UNDELIVERED = f"""(
    SELECT
        incident, channel, person, action, count() AS tries, max(at) AS last_try,
        argMax(outcome, at) AS last_outcome, argMax(detail, at) AS why
    FROM page_attempts WHERE {OF_REPO} GROUP BY incident, channel, person, action, step
    HAVING last_outcome IN ('refused', 'retry') AND $__timeFilter(last_try)
)"""

_PANELS = (
    headline(
        "Open now",
        f"SELECT count() FROM {_OPEN}",
        "Incidents that are not resolved, whenever they opened.",
        _NONE,
    ),
    headline(
        "Waiting for somebody",
        f"SELECT count() FROM {_OPEN} AND urgent AND status IN ('open', 'reopened')",
        "Urgent incidents that nobody has acknowledged.",
        _NONE,
    ),
    headline(
        "Time to acknowledge",
        f"SELECT {median('waited')} FROM {_TAKEN_UP}",
        "The median, from an urgent incident opening until a person acknowledged, mitigated or resolved it.",
        _NOT_TAKEN_UP,
        Unit.SECONDS,
    ),
    headline(
        "Time to resolve",
        f"SELECT {median(_TO_RESOLVE)} FROM {_RESOLVED}",
        "The median, from opening, of the incidents that were resolved in this period.",
        _NOT_RESOLVED,
        Unit.SECONDS,
    ),
    headline(
        "Carried over",
        f"SELECT uniqExact(id) FROM {_CARRIED}",
        "Incidents that were still open when some day of this period ended, in UTC.",
        _NONE,
    ),
    headline(
        "Undelivered pages",
        f"SELECT count() FROM {_UNDELIVERED}",
        "Pages whose last try failed, whatever their branch or workflow.",
        _ALL_DELIVERED,
    ),
    Panel(
        "Open incidents",
        Kind.TABLE,
        f"""
        SELECT
            {_TITLE}, status AS "Status", if(urgent, 'page', 'digest') AS "Urgency",
            owner AS "Owner", category AS "Category", branch AS "Branch", opened_at AS "Opened", {_LINKS}
        FROM {_OPEN} ORDER BY urgent DESC, status NOT IN ('open', 'reopened'), opened_at, id LIMIT 50""",
        "Urgent ones that wait for somebody come first, then the oldest.",
        "Nothing is open.",
        width=24,
        links=links("Incident"),
    ),
    Panel(
        "Incidents opened",
        Kind.STACKS,
        f"""SELECT $__timeInterval(opened_at) AS time, category, count() AS "Incidents"
        FROM {_CHOSEN} AND $__timeFilter(opened_at) GROUP BY time, category ORDER BY time, category""",
        "By category. Those that were withdrawn are left out everywhere.",
        _NONE,
    ),
    Panel(
        "Carry-overs by day",
        Kind.STACKS,
        f"""SELECT day AS time, count() AS "Still open" FROM {_CARRIED} GROUP BY time ORDER BY time""",
        "Incidents that were open when each day ended, in UTC. The duty log goes by the rotation's clock.",
        "No incident was open at the end of a day in this period.",
    ),
    Panel(
        "Time to acknowledge over time",
        Kind.LINES,
        f"""
        SELECT $__timeInterval(opened_at) AS time, {median("waited")} AS "Median", max(waited) AS "Longest"
        FROM {_TAKEN_UP} GROUP BY time ORDER BY time""",
        "By when the incident opened. One that nobody has taken up is not here.",
        _NOT_TAKEN_UP,
        Unit.SECONDS,
    ),
    Panel(
        "Time to resolve over time",
        Kind.LINES,
        f"""
        SELECT $__timeInterval(ended) AS time, {median("took")} AS "Median", max(took) AS "Longest"
        FROM (SELECT assumeNotNull(resolved_at) AS ended, {_TO_RESOLVE} AS took FROM {_RESOLVED})
        GROUP BY time ORDER BY time""",
        "By when the incident was resolved.",
        _NOT_RESOLVED,
        Unit.SECONDS,
    ),
    Panel(
        "Latest resolved",
        Kind.TABLE,
        f"""
        SELECT
            {_TITLE}, owner AS "Owner", resolved_at AS "Resolved", {_TO_RESOLVE} AS "Took",
            if(conclusion = '', 'Passed again; no reason given', conclusion) AS "Conclusion", {_LINKS}
        FROM {_RESOLVED} ORDER BY resolved_at DESC, id LIMIT 15""",
        "With what was concluded.",
        _NOT_RESOLVED,
        width=24,
        column_units={"Took": Unit.SECONDS},
        links=links("Incident"),
    ),
    Panel(
        "Failed deliveries",
        Kind.TABLE,
        f"""
        SELECT
            last_try AS "Last try", incident AS "About", action AS "Message", person AS "Person",
            channel AS "Channel", tries AS "Tries", last_outcome AS "Outcome", why AS "Why"
        FROM {_UNDELIVERED} ORDER BY last_try DESC, incident, channel, person LIMIT 20""",
        "Pages whose last try failed. After `retry`, tries go on until a newer message replaces the page.",
        _ALL_DELIVERED,
        width=24,
    ),
)

_RECENT = "(resolved_at IS NULL OR resolved_at >= $__fromTime)"

ON_CALL = Dashboard(
    "on-call",
    "On-call",
    "Open incidents, how fast they are taken up and resolved, and whether pages get through.",
    (
        REPO,
        choices("branch", "Branch", "incidents", _RECENT),
        choices("workflow", "Workflow", "incidents", _RECENT),
    ),
    _PANELS,
)
