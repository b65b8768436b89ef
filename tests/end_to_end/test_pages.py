"""The pages of a real deployment, in both modes."""

from contextlib import closing
from html import unescape

import httpx

from tests.support.commands import LONG_PAUSE, eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.runners import TRACEBACK

PROXY = '[server.proxy]\nheader = "X-User"\naddresses = ["10.0.0.5"]\nrepos = ["*"]\n'


def test_one_sign_in_leads_from_a_run_to_its_line_on_any_worker(request, mode, tmp_path, github):
    (tmp_path / "unit.log").write_text(TRACEBACK)
    with (
        closing(Deployment(request, mode, tmp_path, github, TOKEN_SETTINGS + PROXY, TOKENS)) as deployment,
        httpx.Client(timeout=60) as client,
    ):
        first, last = deployment.start().servers[0].url, deployment.servers[-1].url
        where = ["--server", first, "--repo", "example/models", "--run", "7"]
        sent = firstfault("ingest", *where, tmp_path / "unit.log", env={"FIRSTFAULT_TOKEN": TOKENS["admin"]})
        assert sent.returncode == 0, sent.stderr
        assert client.get(last, headers={"X-User": "a", "X-Forwarded-For": "10.0.0.5"}).status_code == 303
        client.post(f"{first}/sign-in", data={"token": TOKENS["read"]}, headers={"Origin": first})

        def showing(path, text):
            def shown():
                page = client.get(last + path).text
                return text in page and page

            return eventually(shown, text, pause=LONG_PAUSE)

        run = showing("/run?repo=example/models&run=7", "KeyError")
        link = unescape(run[run.index("/log?") :].partition('"')[0])
        assert "KeyError" in showing(link, "fault chosen").partition("fault chosen")[2].partition("</div>")[0]
