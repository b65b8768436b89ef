from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.dashboards import grafana
from firstfault.dashboards.boards import DASHBOARDS
from firstfault.dashboards.macros import MAX_BUCKETS, expand
from firstfault.sinks.clickhouse.connection import connector
from tests.support import grafana_plugin

START, END = datetime(2026, 9, 1, tzinfo=UTC), datetime(2026, 10, 1, tzinfo=UTC)
PERIOD = int(START.timestamp()), int(END.timestamp()), 86_400
SYNTAX = [
    "'",
    "\\",
    "\\x",
    '"',
    ",",
    ")",
    "--",
    "/*",
    ";",
    "\n",
    "\0",
    "%s",
    "{a:String}",
    "é",
    " FORMAT CSV",
]
SYNTAX += ["$", "$__toTime", "$__dateFilter(at)", "${branch:singlequote}", "$__conditionalAll(1, $branch)"]
names = st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=4).map("".join)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """Runs SQL. No tables are needed, and making them would take longer than these tests."""
    with closing(connector(ClickHouseSettings(), tmp_path_factory.mktemp("macros"), {})()) as client:
        yield lambda sql, parameters=None: client.query(sql, parameters or {}).result_rows


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("board", DASHBOARDS, ids=lambda board: board.slug)
def test_the_pages_run_the_very_sql_that_the_plugin_would(board, filtered):
    several = ["a", "b"] if filtered else []
    chosen = {one.name: several if one.multiple else ["c"] for one in board.variables}
    values = {name: values or grafana_plugin.ALL for name, values in chosen.items()}
    for query in (*board.variables, *board.annotations, *board.panels):
        assert expand(query.sql, START, END, chosen) == grafana_plugin.interpolate(query.sql, values, *PERIOD)


@given(st.lists(names, min_size=1, max_size=3))
def test_any_value_stays_text_on_the_pages(engine, values):
    sql = expand("SELECT [${branch:singlequote}], $__toTime > $__fromTime", START, END, {"branch": values})
    assert engine(sql) == [(values, 1)]


@given(names)
@example("$__dateFilter(at)")
@example("\\' OR 1=1 --")
def test_any_choice_that_grafana_offers_stays_text(engine, name):
    board = grafana.dashboards()[0]
    wrapper = board["templating"]["list"][0]["query"].partition("FROM")[0]
    offer = grafana_plugin.interpolate(wrapper, {}, *PERIOD) + "FROM (SELECT unhex({name:String}) AS choice)"
    ((value, text),) = engine(offer, {"name": name.encode().hex()})
    sql = grafana_plugin.interpolate("SELECT ${branch:singlequote} AS b", {"branch": [value]}, *PERIOD)
    assert engine(sql) == [(name,)] == [(text,)]


@pytest.mark.parametrize("days", [1, 7, 30, 90, 365])
def test_a_chart_gets_a_readable_number_of_buckets_and_both_ends(engine, days):
    sql = """SELECT uniqExact($__timeInterval(at)), count() FROM (
        SELECT $__fromTime + (number - 1) * 600 AS at FROM numbers(60000)) WHERE $__timeFilter(at)"""
    ((buckets, moments),) = engine(expand(sql, START, START + timedelta(days), {}))
    assert 12 <= buckets <= MAX_BUCKETS + 1
    assert moments == days * 144 + 1
