import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from firstfault.core.events.covers import CommandQuarantined, CoverAsked
from firstfault.core.quarantine import COVERS, Cover, cover_key
from firstfault.core.settings.root import parse_settings
from firstfault.producers.agent.quarantine import ask_for_cover
from firstfault.producers.agent.recorder import console_stream
from firstfault.server.api.covers import cover_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.server.auth.job_tokens import JobTokens
from firstfault.transport.memory import MemoryTables
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.http import Recorder, serving
from tests.support.runners import make_job

JOB, SIBLING = make_job(id="1"), make_job("lint", id="2")
JOB_TOKENS = JobTokens("the server's secret", 3600)


@pytest.fixture
def site():
    log = Recorder()
    log.tables = MemoryTables()
    access = Access(parse_settings(TOKEN_SETTINGS, "").server, TOKENS, JOB_TOKENS)

    def judged(job, covered, about=None):
        stream = console_stream(job, "c").id
        cover = Cover(about or stream, covered, "why")
        log.tables.apply(COVERS.update(cover_key(job.run, stream), cover, version=1, at=time.time()))

    def ask(token, job=JOB, console_of=None):
        return ask_for_cover(url, token, job, console_stream(console_of or job, "c"), ["true"])

    with serving(web_app(cover_routes(log, access, patience=0.05))) as url:
        yield SimpleNamespace(judged=judged, ask=ask, stored=lambda: [type(event) for event in log.events])


@pytest.mark.parametrize("token", [TOKENS["write"], JOB_TOKENS.issue(JOB)], ids=["write", "the job's"])
def test_a_yes_is_stored_before_it_is_given(site, token):
    site.judged(JOB, True)
    assert site.ask(token) == (True, "why")
    assert site.stored() == [CoverAsked, CommandQuarantined]


def test_a_no_or_a_late_pipeline_marks_nothing(site):
    assert "not judged the command in time" in site.ask(TOKENS["write"])[1]
    site.judged(JOB, False)
    assert site.ask(TOKENS["write"]) == (False, "why")
    assert CommandQuarantined not in site.stored()


def test_an_answer_about_another_command_is_no_cover(site):
    site.judged(JOB, True, about="r-another")
    assert site.ask(TOKENS["write"]) == (False, "the server's answer is about another command")


def test_a_token_asks_only_about_what_it_may_write(site):
    site.judged(SIBLING, True)
    own = JOB_TOKENS.issue(JOB)
    later = replace(JOB, run=replace(JOB.run, attempt=2))
    answers = [site.ask(own, SIBLING), site.ask(own, later), site.ask(TOKENS["read"], SIBLING)]
    assert [(covered, "answered 403" in why) for covered, why in answers] == [(False, True)] * 3
    assert site.ask(own, JOB, console_of=SIBLING)[0] is False
    assert site.stored() == []
