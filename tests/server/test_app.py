"""What holds for every route of the whole application."""

import json
import re
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from anyio.lowlevel import checkpoint

from firstfault.core.roles import Role
from firstfault.core.settings.root import parse_settings
from firstfault.server import app
from firstfault.server.api.routing import api_route
from firstfault.server.auth.guessing import SlowRefusals
from firstfault.server.pipeline import running_pipeline
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS, bearer
from tests.support.http import serving

GITHUB = '[github]\nwebhook_secret_env = "WEBHOOK"\nhook_secret_env = "HOOK"\n'
ENVIRON = TOKENS | {"WEBHOOK": "1234", "HOOK": "5678", "FIRSTFAULT_GITHUB_TOKEN": "unused"}
REPO = "repo=example/models"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    settings = parse_settings(TOKEN_SETTINGS + GITHUB, "firstfault.toml")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(app, "SlowRefusals", partial(SlowRefusals, sleep=lambda _: checkpoint()))
        with (
            running_pipeline(settings, tmp_path_factory.mktemp("data"), {Role.API}, ENVIRON) as application,
            serving(application) as url,
            httpx.Client(base_url=url, verify=False, timeout=60) as client,
        ):
            description = client.get("/api/v1/openapi.json").raise_for_status().json()
            operations = {
                (method.upper(), path): operation
                for path, item in description["paths"].items()
                for method, operation in item.items()
            }
            yield SimpleNamespace(
                routes=application.routes, client=client, description=description, operations=operations
            )


def test_the_description_covers_every_route_but_the_pages(served):
    routes = {
        (method, route.path_format)
        for route in served.routes
        for method in route.methods - {"OPTIONS"}
        if re.match("/(api/(?!v1/openapi.json)|webhooks/|baselines/|healthz|metrics)", route.path)
    }
    assert set(served.operations) == routes
    assert {("POST", "/api/v1/events"), ("POST", "/api/v1/job-tokens"), ("POST", "/webhooks/github")} < routes


def test_the_description_gives_parameters_bodies_answers_and_errors(served):
    schemas = served.description["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(.*?)"', json.dumps(served.description))) <= set(schemas)
    for (_, path), operation in served.operations.items():
        assert "ErrorAnswer" in json.dumps(operation["responses"]["default"]), path
        named = {one["name"] for one in operation.get("parameters", ()) if one["in"] == "path"}
        assert named == set(re.findall(r"{(\w+)}", path))
    gate = served.operations["GET", "/api/v1/gate"]
    required = {one["name"]: one["required"] for one in gate["parameters"]}
    assert required == {"repo": True, "host": False, "pr": True, "sha": False}
    assert (
        "GateAnswer" in json.dumps(gate["responses"]["200"]) and "state" in schemas["GateAnswer"]["required"]
    )
    assert "RunJson" in json.dumps(served.operations["GET", "/api/v1/jobs"]["responses"]["200"])
    assert "knock_on" in schemas["FindingJson"]["properties"]["role"]["enum"]
    for path, kind in (("baselines/import", "octet-stream"), ("pull-requests", "json")):
        assert list(served.operations["POST", f"/api/v1/{path}"]["requestBody"]["content"]) == [
            f"application/{kind}"
        ]


def test_no_page_shows_the_description_with_scripts_from_elsewhere(served):
    for path in ("/schema", "/schema/swagger", "/api/v1", "/api/v1/openapi.json/swagger"):
        answer = served.client.get(path)
        assert (answer.status_code, "<script" in answer.text) == (404, False)


def test_every_api_route_needs_a_token_with_its_permission(served):
    query = f"{REPO}&case=a&hardware=b&pr=1&run=1&series=a&finding=a&stream=a"
    for (method, path), operation in served.operations.items():
        if path.startswith("/api/"):
            assert operation["security"] == [{"token": []}]
            refused = served.client.request(method, path)
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer"), path
        if any(one["name"] == "repo" for one in operation.get("parameters", ())):
            needed = "write" if path == "/api/v1/stop" else "read" if method == "GET" else "admin"
            weaker, enough = bearer("write" if needed == "read" else "read"), bearer(needed)
            assert served.client.request(method, f"{path}?{query}", headers=weaker).status_code == 403, path
            allowed = served.client.request(method, f"{path}?{query}", headers=enough)
            assert allowed.status_code in (200, 400, 404), path
            elsewhere = f"{path}?{query}&repo=other/models"  # of two values, the one that is used is checked
            assert served.client.request(method, elsewhere, headers=bearer("admin")).status_code == 403, path


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("jobs?run=1", "the query parameter repo is missing"),
        (f"jobs?{REPO}&run=", "the query parameter run is missing"),
        (f"jobs?run=1&repo={'a' * 1025}", "repo must be at most 1024 characters, not 'aaa"),
        (f"gate?{REPO}&pr=0", "pr must be a whole number from 1, not '0'"),
        (f"baselines/export?{REPO}&case=a&hardware=b&version=x", "version must be a whole number from 1"),
        (f"flaky?{REPO}&since=-1", "since must be whole seconds since 1970, not '-1'"),
        (f"flaky?{REPO}&kind=job", "there is no kind 'job'; choose from test, step, signature"),
        (f"search?{REPO}&text=a&ignore_case=maybe", "ignore_case must be true or false, not 'maybe'"),
        (f"oncall/log?{REPO}&until=soon", "until must be a day like 2026-09-01, not 'soon'"),
    ],
    ids=range(9),
)
def test_a_bad_parameter_is_named(served, address, reason):
    answer = served.client.get(f"/api/v1/{address}", headers=bearer("read"))
    assert (answer.status_code, list(answer.json())) == (400, ["error"])
    assert answer.json()["error"].startswith(reason)


def test_a_blank_parameter_is_one_that_was_left_out(served):
    answer = served.client.get(f"/api/v1/flaky?since=&{REPO}&kind&host=", headers=bearer("read"))
    assert answer.json() == {"flaky": []}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"repo": "example/models", "pr": 7, "events": []}'.encode("utf-16"), 200),
        (b'{"repo": "example/models", "pr": "7", "events": []}', 400),
        (b"[" * 100_000, 400),
        (b"", 400),
    ],
    ids=range(4),
)
def test_a_json_body_is_read_strictly_in_any_files_encoding(served, body, status):
    answer = served.client.post("/api/v1/pull-requests", content=body, headers=bearer("admin"))
    assert answer.status_code == status


def test_head_is_answered_as_get_is_and_other_methods_are_refused(served):
    head, get = served.client.head("/healthz"), served.client.get("/healthz")
    assert (head.status_code, head.headers["content-length"]) == (200, str(len(get.content)))
    wrong = served.client.delete("/healthz")
    assert (wrong.status_code, wrong.json()) == (405, {"error": "Method Not Allowed"})


def test_huge_headers_are_refused(served):
    answer = served.client.get("/", headers={"Cookie": "a" * app.MAX_HEAD_BYTES})
    assert (answer.status_code, list(answer.json())) == (431, ["error"])


def test_a_fault_of_ours_is_logged_and_not_shown(caplog):
    @api_route("GET", "/broken", None)
    def broken() -> str:
        raise KeyError("a private name")

    with serving(app.web_app([broken])) as url:
        answer = httpx.get(f"{url}/broken", verify=False)
    assert (answer.status_code, answer.json()) == (500, {"error": "Internal Server Error"})
    assert "a private name" in caplog.text
