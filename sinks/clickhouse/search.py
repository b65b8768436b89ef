"""Finds a string in one repository's stored logs."""

import re
from datetime import UTC, datetime

from firstfault.core.answers.runs import Found, LogMatch
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.sinks.clickhouse.columns import OF_REPO, milliseconds, repo_columns
from firstfault.sinks.clickhouse.connection import TIMEOUT_EXCEEDED, error_code
from firstfault.sinks.clickhouse.matching import UNCOLOURED, holds, parameters, position_ignoring_case
from firstfault.sinks.clickhouse.store import Store

MAX_SECONDS = 30.0
SHOWN_CHARACTERS = 300
SHOWN_BEFORE = 100

_SINCE = "fromUnixTimestamp64Milli({since:Int64})"

# Duplicate rows cannot change a minimum, so this needs no FINAL. `at` is read before the text, which is
# then never decompressed for older logs.
_STREAMS = f"""
SELECT run_id, attempt, stream, min(line) AS first_line, argMin(at, (line, at)) AS received_at
FROM log_line_rows
PREWHERE {OF_REPO} AND at >= {_SINCE}
WHERE HOLDS
GROUP BY run_id, attempt, stream
"""
# An imported log arrives long after its job ended. A live console belongs to no job once the finished
# log has replaced it, so it is shown only if nothing else of its attempt is.
_JOBS = f"""
SELECT * FROM (
    SELECT run_id, attempt, min((toUnixTimestamp64Milli(seen_at), stream, first_line)) AS hit,
        any(job), any(job_url),
        count() OVER () AS jobs, row_number() OVER (ORDER BY hit.1, run_id, attempt, any(job), hit) AS place
    FROM (
        SELECT *, least(received_at, ifNull(finished_at, received_at)) AS seen_at,
            max(job_key) OVER (PARTITION BY run_id, attempt) = '' AS nothing_else
        FROM ({_STREAMS}) AS hits
        ANY LEFT JOIN (
            SELECT run_id, attempt, arrayJoin(streams) AS stream, job_key, job, job_url, finished_at
            FROM job_rows FINAL WHERE {OF_REPO}
        ) AS owners USING (run_id, attempt, stream)
    )
    WHERE seen_at >= {_SINCE} AND (job_key != '' OR nothing_else)
    GROUP BY run_id, attempt, job_key, if(job_key = '', stream, '')
)
WHERE place = 1
    OR (place < {{before:UInt32}} AND place + {{limit:UInt32}} >= least(jobs + 1, {{before:UInt32}}))
ORDER BY place DESC
"""
_TEXTS = f"""
SELECT run_id, attempt, stream, line, toValidUTF8({UNCOLOURED}) FROM log_line_rows
WHERE {OF_REPO} AND (run_id, attempt, stream, line) IN {{lines:Array(Tuple(String, UInt32, String, UInt64))}}
"""


def search_logs(
    store: Store,
    repo: Repo,
    text: str,
    *,
    ignore_case: bool = False,
    since: float = 0.0,
    limit: int = 20,
    before: int | None = None,
    seconds: float = MAX_SECONDS,
) -> Found:
    """`before` is a match's place, counted from the oldest.

    Raise `Refused` if it takes too long: part of an answer could not say what came first.
    """
    position = position_ignoring_case(text) if ignore_case else "position"
    values = {**repo_columns(repo), **parameters(text), "since": milliseconds(since), "limit": limit}
    values["before"] = before or 2**32 - 1
    sql = _JOBS.replace("HOLDS", holds(text, position))
    sql += f" SETTINGS max_execution_time = {seconds:f}"
    try:
        rows = store.query(sql, values)
    except Unavailable as error:
        if error_code(error.__cause__) == TIMEOUT_EXCEEDED:
            raise Refused(f"the search took over {seconds:g} s; narrow it to a shorter period") from error
        raise
    if not rows:
        return Found(0, None, [])
    lines = [(run, attempt, stream, line) for run, attempt, (_, stream, line), *_ in rows]
    texts = {row[:4]: row[4] for row in store.query(_TEXTS, {**repo_columns(repo), "lines": lines})}
    matches = [
        LogMatch(
            datetime.fromtimestamp(at / 1000, UTC),
            run,
            attempt,
            job or None,
            url or None,
            stream,
            line,
            _around(texts.get((run, attempt, stream, line), ""), text, ignore_case),
        )
        for run, attempt, (at, stream, line), job, url, *_ in rows
    ]
    return Found(rows[0][-2], matches[-1], matches[:limit])


def _around(line: str, text: str, ignore_case: bool) -> str:
    line, width = line.rstrip(), SHOWN_CHARACTERS + len(text)
    found = re.search(re.escape(text), line, re.IGNORECASE if ignore_case else re.NOFLAG)
    start = max(found.start() - SHOWN_BEFORE, 0) if found and len(line) > width else 0
    return "…" * (start > 0) + line[start : start + width] + "…" * (start + width < len(line))
