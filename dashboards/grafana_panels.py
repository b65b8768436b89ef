"""Panels as Grafana's JSON."""

import re
from textwrap import dedent
from typing import Any

from firstfault.dashboards.grafana_pipeline import MetricPanel
from firstfault.dashboards.macros import MAX_BUCKETS
from firstfault.dashboards.panel import Kind, Panel, Unit

Json = dict[str, Any]

CLICKHOUSE = {"type": "grafana-clickhouse-datasource", "uid": "firstfault-clickhouse"}
PROMETHEUS = {"type": "prometheus", "uid": "firstfault-prometheus"}
# Without a version, the plugin takes a query for one of version 3 and rewrites it.
_PLUGIN_VERSION = "4.20.0"

_UNITS: dict[Unit, Json] = {
    Unit.NUMBER: {"unit": "short"},
    Unit.RATIO: {"unit": "percentunit", "decimals": 1},
    Unit.SECONDS: {"unit": "s"},
    Unit.EXACT: {"unit": "sci", "decimals": 4},
}
_STAT: Json = {
    "type": "stat",
    "options": {
        "reduceOptions": {"calcs": ["lastNotNull"], "values": False},
        "graphMode": "none",
        "colorMode": "none",
        "textMode": "value",
    },
}
_CHART_OPTIONS = {
    "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
    "tooltip": {"mode": "multi", "sort": "desc"},
}
_OVER_TIME: Json = {"type": "timeseries", "options": _CHART_OPTIONS}
_DRAWINGS: dict[Kind, Json] = {
    Kind.STAT: _STAT,
    Kind.LINES: _OVER_TIME,
    Kind.STACKS: _OVER_TIME,
    Kind.CURVES: {"type": "trend", "options": _CHART_OPTIONS},
    Kind.BARS: {
        "type": "barchart",
        "options": {"orientation": "horizontal", "showValue": "always", "legend": {"showLegend": False}},
    },
    Kind.TABLE: {"type": "table", "options": {"showHeader": True, "cellHeight": "sm"}},
}
_STYLES: dict[Kind, Json] = {
    # The plugin fills in a null wherever only other series have a point.
    Kind.LINES: {
        "drawStyle": "line",
        "lineWidth": 2,
        "showPoints": "always",
        "pointSize": 4,
        "spanNulls": True,
    },
    Kind.STACKS: {
        "drawStyle": "bars",
        "barAlignment": 1,
        "fillOpacity": 80,
        "lineWidth": 0,
        "stacking": {"mode": "normal"},
    },
    Kind.CURVES: {"drawStyle": "line", "lineWidth": 2},
    Kind.TABLE: {"inspect": True},
}
# Grafana 12.2 renamed the option.
_HIDDEN = [{"id": "custom.hidden", "value": True}, {"id": "custom.hideFrom.viz", "value": True}]
_BLANK = {"id": "noValue", "value": ""}
# The text for no rows would otherwise stand in every empty cell and tooltip too.
_DASHES = {"matcher": {"id": "byRegexp", "options": ".*"}, "properties": [{"id": "noValue", "value": "–"}]}


def for_plugin(sql: str) -> str:
    """No quoting format escapes a backslash or a macro, so variables reach ClickHouse percent-encoded."""
    decoded = r"decodeURLComponent('${\1:percentencode}')"
    # Several values come as {a,b}, so each choice is itself encoded.
    several = rf"arrayMap(picked -> decodeURLComponent(picked), extractAll({decoded}, '[^{{,}}]+'))"
    sql = re.sub(r"\[\$\{(\w+):singlequote\}\]", several, sql)
    sql = re.sub(r"\$\{(\w+):singlequote\}", decoded, sql)
    return re.sub(r"\n\s*\n", "\n", dedent(sql)).strip()


def query(sql: str, *, series: bool = False) -> Json:
    return {
        "refId": "A",
        "datasource": CLICKHOUSE,
        "editorType": "sql",
        "pluginVersion": _PLUGIN_VERSION,
        "queryType": "timeseries" if series else "table",
        "format": 0 if series else 1,
        "rawSql": for_plugin(sql),
    }


def sql_panel(panel: Panel, pages_url: str) -> Json:
    """Cells link to the built-in pages only if their address is known."""
    series = panel.kind in (Kind.LINES, Kind.STACKS)
    drawn = {
        **_DRAWINGS[panel.kind],
        "title": panel.title,
        "description": panel.description,
        "datasource": CLICKHOUSE,
        "targets": [query(panel.sql if series else _with_intact_links(panel), series=series)],
        "fieldConfig": {"defaults": _defaults(panel), "overrides": _overrides(panel, pages_url)},
    }
    if series and panel.links:
        drawn["fieldConfig"] = _with_point_links(panel, pages_url)
    return drawn | ({"maxDataPoints": MAX_BUCKETS, "interval": "5m"} if series else {})


def metric_panel(panel: MetricPanel) -> Json:
    single = not panel.legend
    target = {"refId": "A", "datasource": PROMETHEUS, "expr": panel.promql, "legendFormat": panel.legend}
    defaults: Json = {"unit": panel.unit, "min": 0}
    drawing = _STAT if single else _OVER_TIME
    if panel.alarming:
        steps = [{"color": "green", "value": None}, {"color": "red", "value": 1}]
        defaults["thresholds"] = {"mode": "absolute", "steps": steps}
        drawing = _STAT | {"options": _STAT["options"] | {"colorMode": "value"}}
    return {
        **drawing,
        "title": panel.title,
        "description": panel.description,
        "datasource": PROMETHEUS,
        "targets": [target | {"instant": single, "range": not single}],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }


def _with_intact_links(panel: Panel) -> str:
    """Grafana percent-decodes a link, unless that fails. So one with a % (37) ends in a stray one."""
    targets = ", ".join(
        f"concat({name}, if(position({name}, char(37)) > 0, '#%', '')) AS {name}"
        for name in (link.target for link in panel.links)
    )
    return f"SELECT * REPLACE ({targets}) FROM (\n{dedent(panel.sql)}\n)" if targets else panel.sql


def _with_point_links(panel: Panel, pages_url: str) -> Json:
    """The plugin makes labels of text columns. The stray % keeps the address from being decoded."""
    (link,) = panel.links
    url = f"{pages_url}${{__field.labels.{link.target}:raw}}&at=${{__value.time}}#%"
    opens = [{"title": "Open in firstfault", "url": url, "targetBlank": True}] if pages_url else []
    defaults = _defaults(panel) | {"displayName": f"${{__field.labels.{link.column}}}", "links": opens}
    return {"defaults": defaults, "overrides": [_DASHES]}


def _defaults(panel: Panel) -> Json:
    defaults: Json = {"custom": _STYLES.get(panel.kind, {}), "noValue": panel.empty.replace("`", "")}
    if panel.kind is Kind.TABLE:
        return defaults
    if panel.kind is Kind.STAT:
        defaults["noValue"] = "–"  # a sentence would be drawn as large as a number
    if panel.unit is Unit.RATIO:
        defaults |= {"min": 0, "max": 1}
    elif panel.unit is Unit.SECONDS:
        defaults["min"] = 0
    return defaults | _UNITS[panel.unit]


def _overrides(panel: Panel, pages_url: str) -> list[Json]:
    columns = {
        column: [{"id": name, "value": value} for name, value in _UNITS[unit].items()]
        for column, unit in panel.column_units.items()
    }
    if panel.kind is Kind.CURVES:
        # The x axis is a column too, and would get the unit of the curves.
        columns["Step"] = [{"id": "unit", "value": "none"}, {"id": "decimals", "value": 0}]
    for link in panel.links:
        # A link is made of the text that its cell would show, and so would lead to "–".
        columns[link.target] = [*_HIDDEN, _BLANK]
        columns.setdefault(link.column, []).append(_BLANK)
        if link.outside or pages_url:
            url = f"{'' if link.outside else pages_url}${{__data.fields.{link.target}:raw}}"
            title = "Open in CI" if link.outside else "Open in firstfault"
            opens = {"id": "links", "value": [{"title": title, "url": url, "targetBlank": True}]}
            columns[link.column].append(opens)
        if link.outside:
            columns[link.column].append({"id": "custom.width", "value": 64})
    named = [
        {"matcher": {"id": "byName", "options": name}, "properties": own} for name, own in columns.items()
    ]
    return [_DASHES, *named]
