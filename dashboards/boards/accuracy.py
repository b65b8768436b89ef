"""For those who keep the rules: how often was the analysis right, and where was it not?"""

from firstfault.dashboards.boards.shared import (
    FEWEST,
    OF_REPO,
    REPO,
    ROWS,
    TO_CI,
    TO_PULL_REQUEST,
    WORKFLOW,
    among,
    ci_link,
    headline,
    labelled,
    pull_request,
)
from firstfault.dashboards.panel import Dashboard, Kind, Panel, Unit

_NO_FEEDBACK = "No feedback in this period. It comes from thumbs on comments, `/firstfault wrong` and reruns."
_TOO_FEW = f"A rate needs {FEWEST} judgements."
_NO_FAILURES = "No job failed in this period."
_BIAS = "People speak up more when an analysis is wrong, so this is no random sample."

# Feedback knows its workflow, but not its branch or hardware.
_WHEN = f"{OF_REPO} AND $__timeFilter(at) AND {among('workflow')}"
_JUDGEMENTS = f"judgements WHERE {_WHEN}"
_FAILED_JOBS = f"coverage WHERE {OF_REPO} AND $__timeFilter(job_started_at) AND {among('workflow')}"

# As in the view `accuracy`, which cannot be held to a period. One voice is one person on one finding.
_AGREED, _JUDGED = "uniqExactIf(voice, is_right)", "uniqExact(voice, is_right)"
_UP, _DOWN = "countIf(source = 'vote' AND is_right)", "countIf(source = 'vote' AND NOT is_right)"
_CORRECTED = "uniqExactIf(voice, source = 'correction')"
_BORNE_OUT = "countIf(source = 'outcome' AND is_right)"
_REFUTED = "countIf(source = 'outcome' AND NOT is_right)"

# Both read the columns `agreed` and `judged`.
_WILSON = """WITH 1.96 AS z, agreed + z * z / 2 AS centre,
            z * sqrt(agreed * (judged - agreed) / judged + z * z / 4) AS spread"""
_SCORE = f"""judged AS "Judged", if(judged >= {FEWEST}, agreed / judged, NULL) AS "Accuracy",
            if(judged > 0, greatest(0, (centre - spread) / (judged + z * z)), NULL) AS "At least",
            if(judged > 0, least(1, (centre + spread) / (judged + z * z)), NULL) AS "At most\""""
_RATIOS = dict.fromkeys(("Accuracy", "At least", "At most"), Unit.RATIO)
_BOUNDS = f"The bounds are 95% Wilson bounds. {_TOO_FEW}"


def _scores(heading: str, column: str, order: str, description: str) -> Panel:
    # A rule covers all of its own jobs, which says nothing.
    covered = "" if column == "rule" else ', known_jobs / nullIf(jobs, 0) AS "Coverage"'
    return Panel(
        f"By {heading.lower()}",
        Kind.TABLE,
        f"""
        {_WILSON}
        SELECT
            name AS "{heading}", {_SCORE},
            up AS "Up", down AS "Down", corrected AS "Corrected", borne_out AS "Borne out",
            refuted AS "Refuted", jobs AS "Failed jobs"{covered}
        FROM (
            SELECT
                toString({column}) AS name, {_AGREED} AS agreed, {_JUDGED} AS judged, {_UP} AS up,
                {_DOWN} AS down, {_CORRECTED} AS corrected, {_BORNE_OUT} AS borne_out, {_REFUTED} AS refuted
            FROM {_JUDGEMENTS} GROUP BY name
        ) AS said
        FULL JOIN (
            SELECT toString({column}) AS name, count() AS jobs, countIf(known) AS known_jobs,
                max(job_started_at) AS last_used
            FROM {_FAILED_JOBS} GROUP BY name
        ) AS seen USING name
        WHERE name != '' ORDER BY {order}, name {ROWS}""",
        f"{description} {_BOUNDS}",
        _NO_FAILURES,
        width=24,
        column_units=_RATIOS | ({"Coverage": Unit.RATIO} if covered else {}),
    )


_WORST_FIRST = '"At most", jobs DESC'

_PANELS = (
    headline(
        "Accuracy",
        f"SELECT if({_JUDGED} >= {FEWEST}, {_AGREED} / {_JUDGED}, NULL) FROM {_JUDGEMENTS}",
        f"The share of judgements that agreed with the analysis. {_BIAS}",
        _TOO_FEW,
        Unit.RATIO,
        width=6,
    ),
    headline(
        "Judgements",
        f"SELECT {_JUDGED} FROM {_JUDGEMENTS}",
        "Votes, corrections and outcomes. One person counts once against a finding.",
        _NO_FEEDBACK,
        width=6,
    ),
    headline(
        "Coverage",
        f"SELECT avgOrNull(known) FROM {_FAILED_JOBS}",
        "The share of failed jobs whose first finding a rule knew. A wrong rule still covers.",
        _NO_FAILURES,
        Unit.RATIO,
        width=6,
    ),
    headline(
        "Failed jobs",
        f"SELECT count() FROM {_FAILED_JOBS}",
        "The jobs that coverage is a share of.",
        _NO_FAILURES,
        width=6,
    ),
    Panel(
        "Feedback over time",
        Kind.STACKS,
        f"""
        SELECT $__timeInterval(at) AS time, {_UP} AS "Thumbs up", {_CORRECTED} AS "Corrected",
            {_BORNE_OUT} AS "Borne out", {_DOWN} AS "Thumbs down", {_REFUTED} AS "Refuted"
        FROM {_JUDGEMENTS} GROUP BY time ORDER BY time""",
        "A later rerun, or a break of the base branch, bears out or refutes the blame of a finding.",
        _NO_FEEDBACK,
    ),
    Panel(
        "Coverage over time",
        Kind.STACKS,
        f"""
        SELECT $__timeInterval(job_started_at) AS time,
            countIf(known) AS "Known to a rule", countIf(NOT known) AS "Unknown"
        FROM {_FAILED_JOBS} GROUP BY time ORDER BY time""",
        "Failed jobs, by whether a rule knew their first finding.",
        _NO_FAILURES,
    ),
    _scores("Category", labelled("category"), _WORST_FIRST, "The most surely wrong come first."),
    _scores("Rule", "rule", _WORST_FIRST, "The most surely wrong come first."),
    _scores(
        "Version", "analysis", "last_used DESC", "Versions of the rules and the ranker, the latest first."
    ),
    Panel(
        "By language model",
        Kind.TABLE,
        f"""
        {_WILSON}
        SELECT model AS "Model", {_SCORE}, up AS "Up", down AS "Down"
        FROM (
            SELECT
                model, uniqExactIf(pr, voter, vote > 0) AS agreed, uniqExact(pr, voter, vote) AS judged,
                countIf(vote > 0) AS up, countIf(vote < 0) AS down
            FROM model_votes WHERE {OF_REPO} AND $__timeFilter(at) AND vote != 0 GROUP BY model
        )
        ORDER BY judged DESC, model {ROWS}""",
        f"Thumbs that were given while a comment showed the model's guess, in any workflow. {_BOUNDS}",
        "No thumb in this period was for a language model's guess. `[model]` turns those on.",
        width=24,
        column_units=_RATIOS,
    ),
    Panel(
        "Most disputed analyses",
        Kind.TABLE,
        f"""
        SELECT
            text AS "Finding", {pull_request()}, {labelled("category")} AS "We said", rule AS "Rule",
            trimBoth(concat({labelled("right_category")}, ' ', replaceAll(right_blame, '_', ' ')))
                AS "They said", note AS "Note",
            corrections AS "Corrected", votes_down AS "Down", votes_up AS "Up", {ci_link("url")}
        FROM (SELECT * REPLACE (nullIf(pr, 0) AS pr) FROM disputes) WHERE {_WHEN}
        ORDER BY corrections + votes_down - votes_up DESC, at DESC, pr, finding {ROWS}""",
        "Corrected, or voted down more than up. `firstfault feedback export` turns them into tests of rules.",
        "Nobody disputed an analysis in this period.",
        width=24,
        links=(TO_PULL_REQUEST, TO_CI),
    ),
)

ACCURACY = Dashboard(
    "accuracy",
    "Analysis accuracy",
    "How people and later events judged firstfault's analyses, and how many failures its rules know.",
    (REPO, WORKFLOW),
    _PANELS,
)
