import json
import re
from itertools import combinations
from types import SimpleNamespace

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from prometheus_client.parser import text_string_to_metric_families

from firstfault.core.messages import Topic
from firstfault.dashboards import grafana
from firstfault.sinks.metrics import Metrics, Name
from firstfault.transport.memory import MemoryTables
from tests.support.programs import program, succeeds

PAGES = "https://firstfault.example"
MODELS = {
    model["uid"].removeprefix("firstfault-"): model
    for model in (json.loads(text) for name, text in grafana.files(PAGES).items() if name.endswith(".json"))
}
TARGETS = [panel["targets"][0] for panel in MODELS["pipeline"]["panels"]]

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in leaves(item, (*path, key)).items()}


def urls(model):
    return {value for path, value in leaves(model["panels"]).items() if path[-1] == "url"}


def test_there_are_six():
    assert list(MODELS) == ["ci-health", "flakiness", "precision", "accuracy", "on-call", "pipeline"]


@each_model
def test_grafanas_models_know_every_field(model):
    """They load anything and drop what they do not know, so only the way back tells."""
    register_default_plugins()
    kept = leaves(json.loads(JSONEncoder().encode(Dashboard.from_json(model))))
    lost = {path for path, value in leaves(model).items() if kept.get(path) != value}
    assert not lost


@each_model
def test_panels_fit_the_grid_without_overlapping(model):
    def cells(x, y, w, h):
        assert x + w <= 24
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    assert not any(a & b for a, b in combinations((cells(**one["gridPos"]) for one in model["panels"]), 2))


@each_model
def test_the_plugin_is_asked_for_a_series_only_where_time_is_an_axis(model):
    for panel in model["panels"]:
        (target,) = panel["targets"]
        assert target["datasource"] == panel["datasource"]
        if "rawSql" in target:
            shape = (0, "timeseries") if panel["type"] == "timeseries" else (1, "table")
            assert (target["format"], target["queryType"]) == shape


def test_the_x_axis_of_a_curve_is_in_whole_steps():
    curves = [panel for panel in MODELS["precision"]["panels"] if panel["type"] == "trend"]
    assert curves
    for panel in curves:
        x = re.search(r'AS "(\w+)"', panel["targets"][0]["rawSql"])[1]
        own = {one["matcher"]["options"]: one["properties"] for one in panel["fieldConfig"]["overrides"]}
        assert {one["id"]: one["value"] for one in own[x]} == {"unit": "none", "decimals": 0}


def test_each_annotation_marks_its_own_chart():
    titles = {panel["id"]: panel["title"] for panel in MODELS["precision"]["panels"]}
    annotations = MODELS["precision"]["annotations"]["list"]
    assert {one["name"]: [titles[number] for number in one["filter"]["ids"]] for one in annotations} == {
        "Baseline changes": ["Largest difference by commit"],
        "KPI changes": ["KPI over time"],
    }


def test_cells_link_to_the_pages_only_where_their_address_is_known():
    to_ci = "${__data.fields.ci_url:raw}"
    to_pages = {f"{PAGES}${{__data.fields.{column}:raw}}" for column in ("page", "to_log")}
    assert urls(MODELS["ci-health"]) == {to_ci, *to_pages}
    assert urls(grafana.dashboards()[0]) == {to_ci}


def test_the_pipeline_dashboard_reads_only_metrics_and_labels_that_are_served():
    counts = dict.fromkeys(("events", "bytes", "dead_letters", "errors", "lag"), 0)
    role = SimpleNamespace(role="store", topic=Topic.JOBS, problem=None, **counts)
    families = text_string_to_metric_families(Metrics(lambda: [role], MemoryTables()).render().decode())
    served = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    shown = set()
    for target in TARGETS:
        names = set(re.findall(r"\b(?:firstfault|process)_\w+", target["expr"]))
        assert names and names <= set(served), target
        shown |= names
        groups = re.findall(r"(?:by|on) \((.*?)\)|\{(\w+)=", target["expr"])
        labels = set(re.findall(r"\w+", " ".join(map("".join, groups))))
        assert labels <= {"job", "instance"}.union(*(served[name] for name in names)), target
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= labels, target
    assert {name.removesuffix("_bucket") for name in shown} >= set(Name)


def test_prometheus_parses_the_pipeline_dashboards_queries(tmp_path):
    queries = (re.sub(r"\$__(range|rate_interval)\b", "5m", target["expr"]) for target in TARGETS)
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(TARGETS)} rules found" in succeeds(
        program("promtool"), "check", "rules", tmp_path / "rules.yml"
    )


@pytest.mark.parametrize("title", ["Largest difference by commit", "KPI over time"])
def test_a_point_leads_to_its_series_page_at_its_time(title):
    (panel,) = (one for one in MODELS["precision"]["panels"] if one["title"] == title)
    defaults, sql = panel["fieldConfig"]["defaults"], panel["targets"][0]["rawSql"]
    assert urls({"panels": panel}) == {PAGES + "${__field.labels.page:raw}&at=${__value.time}#%"}
    name = re.fullmatch(r"\$\{__field\.labels\.(\w+)\}", defaults["displayName"])[1]
    assert f'AS "{name}"' in sql and "AS page" in sql
    assert "#%" not in sql  # the time would be part of the fragment
