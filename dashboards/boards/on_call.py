"""For whoever is on duty: what is open, how fast is it taken up, and did the pages get through?"""

from firstfault.core.incidents import CLOSED
from firstfault.dashboards.boards.shared import (
    OF_REPO,
    REPO,
    ROWS,
    TO_PAGE,
    address,
    among,
    choices,
    ci_link,
    headline,
    labelled,
    links,
    median,
    page,
    seconds,
)
from firstfault.dashboards.panel import Dashboard, Kind, Link, Panel, Unit

_NONE = "No incident opened in this period."
_NOT_TAKEN_UP = "No urgent incident of this period has been acknowledged."
_NOT_RESOLVED = "No incident was resolved in this period."

_CHOSEN = f"incidents WHERE {OF_REPO} AND {among('branch', 'workflow')}"
_OPEN = f"{_CHOSEN} AND status != 'resolved'"
_TITLE = """replaceAll(title, '`', '') AS "Incident\""""
_LINKS = f"{ci_link('url')}, {page('/incident', id='id')}"

# One row for each time that an incident was open. The days until a fault came back are nobody's delay.
_SPELLS = f"""(
    SELECT *, {seconds("began", "first_act")} AS waited, {seconds("began", "ended")} AS took
    FROM (SELECT * FROM {_CHOSEN}) AS chosen
    JOIN (
        SELECT
            incident AS id, spell, min(at) AS began, minOrNullIf(at, status = 'resolved') AS ended,
            minOrNullIf(at, actor != '' AND action IN ('ack', 'mitigate', 'resolve')) AS first_act
        FROM (
            SELECT *, countIf(was_closed) OVER (PARTITION BY incident ORDER BY number) AS spell
            FROM (
                SELECT *, status IN {tuple(sorted(CLOSED))} AS is_closed,
                    lagInFrame(is_closed) OVER (PARTITION BY incident ORDER BY number) AS was_closed
                FROM incident_history WHERE {OF_REPO}
            ) WHERE NOT (is_closed AND was_closed)
        ) GROUP BY id, spell
    ) AS spells USING id
)"""
_RESOLVED = f"{_SPELLS} WHERE $__timeFilter(ended)"
# The others wait for the digest, and nobody is expected to hurry.
_TAKEN_UP = f"{_SPELLS} WHERE urgent AND waited IS NOT NULL AND $__timeFilter(began)"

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

# A page is tried until an outcome is final, so only its last try tells. Storms and digests have no branch.
_PAGES = f"""(
    SELECT
        incident, channel, person, action, count() AS tries, max(at) AS last_try,
        argMax(outcome, at) AS last_outcome, argMax(detail, at) AS why
    FROM (
        SELECT *, countIf(outcome != 'retry') OVER (
            PARTITION BY incident, channel, person, action, step
            ORDER BY at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS earlier_pages
        FROM page_attempts WHERE {OF_REPO}
    ) GROUP BY incident, channel, person, action, step, earlier_pages HAVING $__timeFilter(last_try)
)"""
_UNDELIVERED = "last_outcome != 'delivered'"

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
        "The median, from an urgent incident opening or coming back until a person took it up.",
        _NOT_TAKEN_UP,
        Unit.SECONDS,
    ),
    headline(
        "Time to resolve",
        f"SELECT {median('took')} FROM {_RESOLVED}",
        "The median, from opening. An incident that came back counts again, from when it did.",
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
        f"SELECT if(count() > 0, countIf({_UNDELIVERED}), NULL) FROM {_PAGES}",
        "Pages that failed, or were withheld because paging is off, whatever their branch or workflow.",
        "Nobody was paged in this period.",
    ),
    Panel(
        "Open incidents",
        Kind.TABLE,
        f"""
        SELECT
            {_TITLE}, status AS "Status", if(urgent, 'page', 'digest') AS "Urgency",
            owner AS "Owner", {labelled("category")} AS "Category", branch AS "Branch",
            opened_at AS "Opened", {_LINKS}
        FROM {_OPEN} ORDER BY urgent DESC, status NOT IN ('open', 'reopened'), opened_at, id {ROWS}""",
        "Urgent ones that wait for somebody come first, then the oldest.",
        "Nothing is open.",
        width=24,
        links=links("Incident"),
    ),
    Panel(
        "Incidents opened",
        Kind.STACKS,
        f"""SELECT $__timeInterval(opened_at) AS time, {labelled("category")} AS label, count() AS "Incidents"
        FROM {_CHOSEN} AND $__timeFilter(opened_at) GROUP BY time, label ORDER BY time, label""",
        "By category. Those that were withdrawn are left out everywhere.",
        _NONE,
    ),
    Panel(
        "Carry-overs by day",
        Kind.STACKS,
        f"""SELECT day AS time, count() AS "Still open" FROM {_CARRIED} GROUP BY time ORDER BY time""",
        "Incidents that were open when each day ended, in UTC. The duty log goes by the rotation's clock.",
        "No incident was open at the end of a day in this period.",
        bar_seconds=86_400,
    ),
    Panel(
        "Time to acknowledge over time",
        Kind.LINES,
        f"""
        SELECT $__timeInterval(began) AS time, {median("waited")} AS "Median", max(waited) AS "Longest"
        FROM {_TAKEN_UP} GROUP BY time ORDER BY time""",
        "By when the incident opened or came back. One that nobody has taken up is not here.",
        _NOT_TAKEN_UP,
        Unit.SECONDS,
    ),
    Panel(
        "Time to resolve over time",
        Kind.LINES,
        f"""
        SELECT $__timeInterval(at) AS time, {median("took")} AS "Median", max(took) AS "Longest"
        FROM (SELECT assumeNotNull(ended) AS at, took FROM {_RESOLVED})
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
            {_TITLE}, owner AS "Owner", ended AS "Resolved", took AS "Took", spell AS "Came back",
            if(conclusion = '', 'Passed again; no reason given', conclusion) AS "Conclusion", {_LINKS}
        FROM (SELECT * FROM {_SPELLS} WHERE status = 'resolved' ORDER BY spell DESC LIMIT 1 BY id)
        WHERE $__timeFilter(ended) ORDER BY ended DESC, id {ROWS}""",
        "With what was concluded. One that came back is timed from when it last did.",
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
            channel AS "Channel", tries AS "Tries", last_outcome AS "Outcome", why AS "Why",
            if(incident IN (SELECT id FROM incidents WHERE {OF_REPO}),
                {address("/incident", id="incident")}, '') AS {TO_PAGE}
        FROM {_PAGES} WHERE {_UNDELIVERED} ORDER BY last_try DESC, incident, channel, person {ROWS}""",
        "Each channel counts apart. After `retry`, tries go on until a newer message replaces the page.",
        "No page failed or was withheld in this period.",
        width=24,
        links=(Link("About", TO_PAGE),),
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
