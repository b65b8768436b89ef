"""Real processes from a job that fails on the base branch to a person's page, across kill -9."""

import sys
from contextlib import closing

from tests.support.commands import eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.incidents import REPO, ROTATION
from tests.support.pager_servers import Slack, Webhook

ACK_TIMEOUT = 12
LATENESS = 30  # ticks, a restart and a rebalance, on a busy machine
BREAK = "import sys; print(\"main.c:3:5: error: unknown type name 'tensor'\"); sys.exit(1)"


def test_a_page_survives_a_failed_channel_and_escalates_on_time_across_a_kill(
    request, mode, tmp_path, github, paging_service
):
    chat, hook = paging_service(Slack), paging_service(Webhook)
    chat.faults = [(403, "action_prohibited")] * 100
    toml = ROTATION.replace("2026-09-01", "2020-01-01").replace('"1d"', '"366d"') + chat.toml() + hook.toml()
    toml += f'[[routes]]\nrotation = "ci"\nchannels = ["slack", "webhook"]\nack_timeout = "{ACK_TIMEOUT}s"\n'
    toml += '[incidents]\ngather = "0s"\nconfirm_within = "0s"\n'

    def sent(action):
        return [body for body in hook.accepted if body["action"] == action]

    with closing(
        Deployment(request, mode, tmp_path, github, toml, chat.environ() | hook.environ())
    ) as deployed:

        def command(*arguments):
            done = firstfault(*arguments, "--server", deployed.server.url, "--repo", REPO.name)
            assert done.returncode == 0, done.stderr
            return done.stdout

        where = deployed.start().where(REPO.name, "1", "--branch", "main", "--sha", "c0ffee" * 6)
        firstfault(
            "run", *where, "--job", "build", "--", sys.executable, "-c", BREAK, env=deployed.runner_env
        )
        first = eventually(lambda: sent("trigger"), "the page on the second channel")[0]
        assert "unknown type name" in "".join(first["evidence"])
        eventually(lambda: "webhook" in command("incidents", "show", first["incident"]), "its record")

        for server in deployed.servers:
            server.kill()
        called = len(sent("trigger"))
        deployed.start()
        eventually(lambda: len(sent("trigger")) > called, "the escalation")
        people = [page["person"] for page in sent("trigger")]
        assert len(set(people)) == len(people)
        assert ACK_TIMEOUT - 2 <= hook.arrivals[1] - hook.arrivals[0] <= ACK_TIMEOUT + LATENESS

        command("incidents", "resolve", first["incident"], "Added the header.")
        eventually(lambda: {page["person"] for page in sent("resolve")} >= set(people), "the good news")
        assert "Added the header." in command("oncall", "log")
