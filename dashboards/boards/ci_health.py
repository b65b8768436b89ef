"""For the owners of CI: does it pass, how long does it take, and what does it waste?"""

from firstfault.core.findings import EXCUSES, STOP_RULE
from firstfault.dashboards.boards.shared import (
    BRANCH,
    FAILED,
    FEWEST,
    HARDWARE,
    REPO,
    ROWS,
    WORKFLOW,
    ci_link,
    headline,
    job_page,
    labelled,
    links,
    median,
    of_jobs,
    page,
    seconds,
)
from firstfault.dashboards.panel import Dashboard, Kind, Link, Panel, Unit

_NO_JOBS = "No job passed or failed in this period. Send some with `firstfault run`, `ingest` or `backfill`."
_NO_FAILURES = "No job failed in this period."
_NO_QUEUE = "No queue times. They come from the CI's webhooks, polling or a backfill."

_BLAME = "if(empty(`findings.blame`), 'unknown', `findings.blame`[{}])"
_RAN = seconds("started_at", "finished_at")

# A failed job's time is put down to its leading finding alone, so that it counts once.
_ENDED = f"""(
    SELECT
        runner, started_at, {FAILED} AS failed, {seconds("queued_at", "started_at")} AS queued, {_RAN} AS ran,
        {_BLAME.format(1)} AS blame,
        failed AND blame IN {tuple(sorted(EXCUSES))} AS wasted
    FROM job_rows FINAL
    WHERE {of_jobs()} AND (failed OR result = 'success')
)"""

# Our own comparison of losses fails no step, so its finding is forgiven, and often in a job that passed.
_FAILURES = f"""(
    SELECT
        run_id, attempt, job_key, job, branch, started_at, result, {_RAN} AS ran,
        if(job_url = '', run_url, job_url) AS url, {_BLAME.format("place")} AS blame,
        {labelled("if(empty(`findings.category`), 'unknown', `findings.category`[place])")} AS category,
        `findings.signature`[place] AS signature, `findings.text`[place] AS text,
        `findings.stream`[place] AS stream, `findings.line`[place] AS line, place
    FROM job_rows FINAL
    ARRAY JOIN arrayFilter(found -> found > 0, arrayDistinct([
        toUInt32({FAILED}),
        arrayFirstIndex(
            (role, rule) -> role = 'forgiven' AND rule = 'loss-check', `findings.role`, `findings.rule`)
    ])) AS place
    WHERE {of_jobs()} AND ({FAILED} OR result = 'success')
)"""
_LOSSES_TOO = "A failed loss check counts too, even where its step passed."

# A rerun may repeat only the jobs that failed, so each job's first pass is looked for in any attempt.
_GREEN_RUNS = f"""(
    SELECT min(asked) AS asked_at, {seconds("asked_at", "max(passed)")} AS took
    FROM (
        SELECT
            run_id, min(queued) AS asked, minIf(ended, fine) AS passed, max(fine) AS green, max(ran) AS real
        FROM (
            SELECT
                run_id, job, min(ifNull(queued_at, started_at)) AS queued, max(finished_at) AS ended,
                min(result IN ('success', 'skip')) AS fine, max(result = 'success') AS ran
            FROM jobs WHERE {of_jobs()} GROUP BY run_id, job, attempt
        ) GROUP BY run_id, job
    ) GROUP BY run_id HAVING min(green) AND max(real)
)"""

# Nothing says when a hang would have ended, so it too is only compared with the job's passes.
_STOPPED = f"""(
    SELECT
        countIf(stopped) AS stops, {median("if(result = 'success', ran, NULL)")} AS usual,
        arraySum(took -> greatest(ifNull(usual, 0) - took, 0), groupArrayIf(ran, stopped)) AS saved
    FROM (
        SELECT
            workflow, job, hardware, result, {_RAN} AS ran,
            {FAILED} AND arrayExists(rule -> startsWith(rule, '{STOP_RULE}'), `findings.rule`) AS stopped
        FROM job_rows FINAL WHERE {of_jobs()}
    ) GROUP BY workflow, job, hardware HAVING stops > 0
)"""


def _of_jobs(title: str, value: str, unit: Unit, description: str, empty: str = _NO_JOBS) -> Panel:
    return headline(title, f"SELECT {value} FROM {_ENDED}", description, empty, unit)


def _spread(title: str, source: str, at: str, value: str, description: str, empty: str) -> Panel:
    sql = f"""
        SELECT $__timeInterval({at}) AS time,
            {median(value)} AS "Median", {median(value, 0.9)} AS "90th percentile"
        FROM {source} WHERE {value} IS NOT NULL GROUP BY time ORDER BY time"""
    return Panel(title, Kind.LINES, sql, description, empty, Unit.SECONDS, width=8)


_TO_GREEN = "From a run's first job being queued until all its jobs had passed, reruns included."
_NEVER_GREEN = "No run had all its jobs pass in this period."

_PANELS = (
    _of_jobs("Jobs", "count()", Unit.NUMBER, "Jobs that passed or failed. A rerun is another job."),
    _of_jobs(
        "Pass rate",
        "avgOrNull(NOT failed)",
        Unit.RATIO,
        "The share of those jobs that passed, by the CI's result, which a failed loss check need not change.",
    ),
    headline(
        "Time to green",
        f"SELECT {median('took')} FROM {_GREEN_RUNS}",
        f"{_TO_GREEN} The median of the runs that got there.",
        _NEVER_GREEN,
        Unit.SECONDS,
    ),
    _of_jobs("Queue time", median("queued"), Unit.SECONDS, "A job's median wait for a runner.", _NO_QUEUE),
    _of_jobs("Run time", median("ran"), Unit.SECONDS, "A job's median time on its runner."),
    _of_jobs(
        "Machine time lost",
        "sumOrNull(wasted * ran)",
        Unit.SECONDS,
        "The run time of jobs whose failure was put down to a flake, a broken base branch or infrastructure.",
    ),
    Panel(
        "Pass rate over time",
        Kind.LINES,
        f"""SELECT $__timeInterval(started_at) AS time, avg(NOT failed) AS "Pass rate"
        FROM {_ENDED} GROUP BY time HAVING count() >= {FEWEST} ORDER BY time""",
        f"A point needs at least {FEWEST} jobs.",
        "Too few jobs for a trend. Try a longer period.",
        Unit.RATIO,
    ),
    Panel(
        "Failures by category",
        Kind.STACKS,
        f"""SELECT $__timeInterval(started_at) AS time, category, count() AS "Jobs"
        FROM {_FAILURES} GROUP BY time, category ORDER BY time, category""",
        f"Each failed job counts under its leading finding. {_LOSSES_TOO}",
        _NO_FAILURES,
    ),
    _spread("Time to green over time", _GREEN_RUNS, "asked_at", "took", _TO_GREEN, _NEVER_GREEN),
    _spread("Queue time over time", _ENDED, "started_at", "queued", "A job's wait for a runner.", _NO_QUEUE),
    _spread("Run time over time", _ENDED, "started_at", "ran", "A job's time on its runner.", _NO_JOBS),
    Panel(
        "Commonest failures",
        Kind.TABLE,
        f"""
        WITH argMax((run_id, attempt, stream, line, text, category, url), (started_at, job_key)) AS latest
        SELECT
            latest.5 AS "Failure", latest.6 AS "Category", count() AS "Jobs", uniqExact(branch) AS "Branches",
            sum(ran) AS "Machine time", max(started_at) AS "Last seen", {ci_link("latest.7")},
            {page("/signature", id="signature")},
            {page("/log", "to_log", run="latest.1", attempt="latest.2", stream="latest.3", line="latest.4")}
        FROM {_FAILURES} WHERE signature != ''
        GROUP BY signature ORDER BY "Jobs" DESC, "Last seen" DESC, signature {ROWS}""",
        f"Failed jobs by the signature of their leading finding, with its latest line. {_LOSSES_TOO}",
        _NO_FAILURES,
        width=24,
        column_units={"Machine time": Unit.SECONDS},
        links=(*links("Failure"), Link("Last seen", "to_log")),
    ),
    Panel(
        "Machine time in failed jobs",
        Kind.BARS,
        f"""SELECT replaceAll(blame, '_', ' ') AS "Blame", sum(ran) AS "Machine time"
        FROM {_ENDED} WHERE failed AND ran IS NOT NULL GROUP BY blame ORDER BY "Machine time" DESC, blame""",
        "By what the leading finding was put down to.",
        _NO_FAILURES,
        Unit.SECONDS,
        width=8,
    ),
    headline(
        "Machine time saved",
        f"SELECT sumOrNull(saved) FROM {_STOPPED}",
        "An estimate: how much sooner each job that `run --stop-on` ended was over than its median pass in "
        "this period. One with no pass counts as nothing, and so does the wait for a hung job's time limit.",
        "No job was stopped in this period. `firstfault run --stop-on` ends those that are lost.",
        Unit.SECONDS,
    ),
    Panel(
        "Runners",
        Kind.TABLE,
        f"""
        SELECT
            runner AS "Runner", count() AS "Jobs", countIf(failed) AS "Failed",
            countIf(failed AND blame = 'infrastructure') AS "Infrastructure",
            if("Jobs" >= {FEWEST}, "Failed" / "Jobs", NULL) AS "Failure rate",
            sum(wasted * ran) AS "Time lost"
        FROM {_ENDED} WHERE runner != ''
        GROUP BY runner ORDER BY "Infrastructure" DESC, "Failed" DESC, "Jobs" DESC, runner {ROWS}""",
        f"Those with the most failures put down to infrastructure come first. A rate needs {FEWEST} jobs.",
        "No job named its runner in this period.",
        width=12,
        column_units={"Failure rate": Unit.RATIO, "Time lost": Unit.SECONDS},
    ),
    Panel(
        "Latest failures",
        Kind.TABLE,
        f"""
        SELECT
            started_at AS "Started", job AS "Job",
            if(result = 'success', 'loss check', result) AS "Result", branch AS "Branch",
            category AS "Category", replaceAll(blame, '_', ' ') AS "Blame", text AS "Failure",
            {ci_link("url")}, {job_page()}
        FROM {_FAILURES} ORDER BY started_at DESC, job_key, place {ROWS}""",
        f"Each failed job, with its leading finding. {_LOSSES_TOO}",
        _NO_FAILURES,
        width=24,
        links=links("Job"),
    ),
)

CI_HEALTH = Dashboard(
    "ci-health",
    "CI health",
    "How often CI passes, how long it takes, why it fails and what that costs.",
    (REPO, BRANCH, WORKFLOW, HARDWARE),
    _PANELS,
)
