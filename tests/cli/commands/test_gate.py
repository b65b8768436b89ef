import httpx
import pytest

from firstfault.cli.commands import gate
from firstfault.cli.main import dispatch
from firstfault.core.answers.precision import GateAnswer
from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.report.gate.view import GATES
from tests.support.commands import eventually
from tests.support.gate_api import TOKENS, bearer, gate_api, now
from tests.support.gates import DRIFTED, PullRequest, gated_rig
from tests.support.http import answering, serving


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setenv("FIRSTFAULT_TOKEN", TOKENS["read"])
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return lambda url, *more: dispatch(
        ["gate", "--server", url, "--repo", "example/models", "--pr", "7", *more]
    )


def test_only_an_open_gate_gives_zero(ask, tmp_path, capsys):
    pr = PullRequest(gated_rig())
    pr.log(DRIFTED)
    with gate_api(tmp_path) as (url, host):

        def report(phase, **event):
            body = {"repo": "example/models", "pr": 7, "events": [event | {"at": now()}]}
            httpx.post(f"{url}/api/v1/pull-requests", json=body, headers=bearer("admin")).raise_for_status()
            eventually(lambda: [view.phase for _, view in GATES.scan(host.tables)] == [phase], phase)

        assert ask(url) == 1
        host.publish([event for event in pr.rig.events if isinstance(event, LossPoints | Verdict)])
        report("outdated", type="pull_request", state="open", author="author-a", head=pr.head, base="main")
        assert ask(url) == 1
        assert "closed: Rebase and rerun" in capsys.readouterr().out
        report("overridden", type="comment", id=1, author="admin-a", body="/firstfault override")
        assert (ask(url), ask(url, "--sha", pr.head), ask(url, "--sha", "f" * 40)) == (0, 0, 1)
        with pytest.raises(InputError, match=r"no \[\[gates\]\] entry for example/other"):
            ask(url, "--repo", "example/other")


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, "<html>Sign in</html>"), (200, "{}"), (204, ""), (302, ""), (401, ""), (500, "")],
)
def test_an_answer_that_is_not_the_gates_is_an_error(ask, status, body):
    app = answering(body, status)
    with serving(app) as url, pytest.raises((Unavailable, Refused)):
        ask(url)


def waited(seconds, *states):
    answers, pauses = iter(states), []

    def ask():
        if (state := next(answers)) == "down":
            raise Unavailable("down")
        return GateAnswer(state, "", None, False, [], [], None)

    return gate.wait_for(ask, seconds, lambda: sum(pauses), pauses.append).state


def test_waiting_rides_out_pending_and_outages_until_the_time_is_up():
    assert waited(60, "pending", "down", "open") == "open"
    assert waited(60, "closed", "open") == "closed"
    assert waited(3, "pending", "pending", "pending", "open") == "pending"
    with pytest.raises(Unavailable):
        waited(1, "pending", "down", "open")
