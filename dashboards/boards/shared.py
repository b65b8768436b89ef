"""The variables, conditions and links that the boards have in common, as pieces of SQL."""

from firstfault.core.categories import CATEGORY_LABELS
from firstfault.dashboards.panel import MAX_ROWS, Kind, Link, Panel, Unit, Variable

# The variable is `host/owner/name`. ClickHouse folds both halves into constants, and so uses its index.
_CHOSEN = "lower(${repo:singlequote})"
HOST = f"splitByChar('/', {_CHOSEN})[1]"
NAME = f"substring({_CHOSEN}, position({_CHOSEN}, '/') + 1)"
OF_REPO = f"host = {HOST} AND repo = {NAME}"

FAILED = "result IN ('failure', 'error', 'timeout')"
FEWEST = 5  # cases behind a rate that is shown without its count
ROWS = f"LIMIT {MAX_ROWS + 1}"  # one more than a table shows, which tells that it is cut

TO_PAGE = "page"
TO_CI = Link("CI", "ci_url", outside=True)
TO_PULL_REQUEST = Link("Pull request", "pr_page")


def among(*variables: str) -> str:
    """Keep the rows whose columns of these names hold one of the chosen values."""
    return " AND ".join(
        f"$__conditionalAll(has([${{{name}:singlequote}}], {name}), ${name})" for name in variables
    )


def of_jobs(started_at: str = "started_at") -> str:
    return f"{OF_REPO} AND $__timeFilter({started_at}) AND {among('branch', 'workflow', 'hardware')}"


def seconds(start: str, end: str) -> str:
    """NULL if either is. A runner's clock can be wrong, but nothing takes less than no time."""
    span = f"dateDiff('millisecond', {start}, {end})"
    return f"({span} > 0) * abs({span}) / 1000"


def median(value: str, share: float = 0.5) -> str:
    return f"quantileExactInclusiveOrNull({share})({value})"


def labelled(category: str) -> str:
    """As `category_label` has it."""
    name = f"toString({category})"
    own = f"upperUTF8(leftUTF8({name}, 1)) || lowerUTF8(substringUTF8({name}, 2))"
    labels = [words.en for words in CATEGORY_LABELS.values()]
    return f"transform({name}, {list(CATEGORY_LABELS)}, {labels}, replaceAll({own}, '_', ' '))"


def address(path: str, /, **fields: str) -> str:
    """A path on the built-in pages. Each field's value is an SQL expression."""
    pairs = {"host": HOST, "repo": NAME, **fields}
    parts = [f"'{name}=', encodeURLComponent(toString({value}))" for name, value in pairs.items()]
    query = ", '&', ".join(parts)
    return f"concat('{path}?', {query})"


def page(path: str, column: str = TO_PAGE, /, **fields: str) -> str:
    return f"{address(path, **fields)} AS {column}"


def job_page(column: str = TO_PAGE) -> str:
    return page("/run", column, run="run_id", attempt="attempt", job="job_key")


def pull_request() -> str:
    """The columns for `TO_PULL_REQUEST`."""
    return f"""ifNull(concat('#', toString(pr)), '') AS "Pull request",
        ifNull({address("/pull-request", pr="pr")}, '') AS pr_page"""


def ci_link(url: str) -> str:
    """The columns for `TO_CI`. A runner may claim any text as its address, so only the web's will do."""
    return f"""if(match({url}, '^https?://'), {url}, '') AS ci_url, if(ci_url = '', '', 'open') AS "CI\""""


def links(column: str) -> tuple[Link, ...]:
    return Link(column, TO_PAGE), TO_CI


def headline(
    title: str, sql: str, description: str, empty: str, unit: Unit = Unit.NUMBER, width: int = 4
) -> Panel:
    return Panel(title, Kind.STAT, sql, description, empty, unit, width)


def choices(
    column: str, label: str, source: str = "jobs", when: str = "$__timeFilter(started_at)", value: str = ""
) -> Variable:
    """The values that the column has had, the commonest first."""
    sql = f"""
        SELECT {value or column} AS choice FROM {source}
        WHERE {OF_REPO} AND {when} AND choice != ''
        GROUP BY choice ORDER BY count() DESC, choice LIMIT 500"""
    return Variable(column, label, sql)


REPO = Variable(
    "repo",
    "Repository",
    """
    SELECT concat(host, '/', repo) AS choice FROM job_rows WHERE host NOT LIKE '%/%'
    GROUP BY host, repo ORDER BY count() DESC, choice""",
    multiple=False,
)
BRANCH = choices("branch", "Branch")
WORKFLOW = choices("workflow", "Workflow")
HARDWARE = choices("hardware", "Hardware")
