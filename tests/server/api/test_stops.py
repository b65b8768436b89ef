import time

import pytest

from firstfault.core.settings.root import parse_settings
from firstfault.core.stops import DIVERGENCES, Divergences, divergences_key
from firstfault.producers.agent.recorder import console_stream
from firstfault.producers.agent.watch import divergence_asker
from firstfault.server.api.stops import stop_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.server.auth.job_tokens import JobTokens
from firstfault.transport.memory import MemoryTables
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.http import Recorder, serving
from tests.support.runners import make_job

JOB, SIBLING = make_job(id="1"), make_job("lint", id="2")
JOB_TOKENS = JobTokens("the server's secret", 3600)


@pytest.fixture(scope="module")
def ask():
    log = Recorder()
    log.tables = MemoryTables()
    row = Divergences({console_stream(JOB, "a").id: "far", console_stream(JOB, "b-2").id: "in a file"})
    key = divergences_key(JOB.run.repo, JOB.run.id, JOB.run.pr)
    log.tables.apply(DIVERGENCES.update(key, row, version=1, at=time.time()))
    access = Access(parse_settings(TOKEN_SETTINGS, "").server, TOKENS, JOB_TOKENS)
    with serving(web_app(stop_routes(log, access))) as url:
        yield lambda token, name: divergence_asker(url, token, JOB, console_stream(JOB, name))()


@pytest.mark.parametrize("token", [TOKENS["write"], JOB_TOKENS.issue(JOB)], ids=["write", "the job's"])
def test_a_command_hears_of_its_own_console_and_files(ask, token):
    assert [ask(token, name) for name in "abc"] == ["far", "in a file", ""]


@pytest.mark.parametrize(
    "token", [None, TOKENS["read"], JOB_TOKENS.issue(SIBLING)], ids=["none", "read", "other"]
)
def test_a_refusal_stops_nothing(ask, token):
    assert ask(token, "a") == ""
