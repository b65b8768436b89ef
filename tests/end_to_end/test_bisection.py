"""Real servers from a nightly drift to the pull request behind it, across kill -9."""

import json
import threading
import time
from contextlib import closing

from tests.support.bisection import BISECT, COMMITS, CULPRIT, FIRST_PR, LOSSES, Nightly
from tests.support.commands import LONG_PAUSE, eventually, firstfault
from tests.support.deployment_fixtures import Deployment
from tests.support.github_sources import REPO, SECRET, deliver


def test_a_nightly_drift_ends_with_its_pull_request_named_and_no_dispatch_made_twice(
    request, mode, tmp_path, github
):
    keys = 'webhook_secret_env = "WEBHOOK_SECRET"\npoll_interval = "0s"\n'
    nightly, pr = Nightly(github), FIRST_PR + CULPRIT
    with closing(
        Deployment(request, mode, tmp_path, github, BISECT, {"WEBHOOK_SECRET": SECRET}, keys)
    ) as deployed:

        def command(*arguments):
            done = firstfault(*arguments, "--server", deployed.server.url, "--repo", REPO)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def send_webhooks():
            for delivery in github.take_deliveries():
                deliver(deployed.server.url, *delivery).raise_for_status()

        def incidents():
            return json.loads(command("incidents", "list", "--format", "json"))["incidents"]

        def play_runner():
            nightly.run_probes()
            send_webhooks()

        deployed.start()
        (tmp_path / "Train.txt").write_text(
            "".join(f"{n} {loss:#.17g}\n" for n, loss in enumerate(LOSSES, 1))
        )
        command("baselines", "import", tmp_path / "Train.txt", "--hardware", "sft")
        for number in (0, 20):
            github.clock = lambda ago=21 - number: time.time() - 60 * ago
            nightly.run(number)
        github.clock = time.time
        send_webhooks()
        (incident,) = eventually(
            lambda: [one for one in incidents() if one["last_good"]], "it", pause=LONG_PAUSE
        )
        command("incidents", "bisect", incident["id"])

        # The servers die when GitHub has started the third probe, and has not yet said so.
        eventually(lambda: github.dispatches.started, "the first probe")
        play_runner()
        eventually(lambda: len(github.dispatches.started) == 2, "the second")
        started, killed = threading.Event(), threading.Event()

        def start_and_say_nothing(work):
            work()
            started.set()
            killed.wait(90)

        github.intercept(start_and_say_nothing, "POST", "/dispatches")
        play_runner()
        assert started.wait(90)
        for server in deployed.servers:
            server.kill()
        killed.set()
        deployed.start()

        eventually(lambda: play_runner() or github.comments(REPO, pr), "the comment", timeout=240)
        assert (
            f"`{COMMITS[CULPRIT][:10]}` is the culprit" in github.await_comment(REPO, pr, "culprit")["body"]
        )
        (found,) = [one["bisection"] for one in incidents()]
        assert (found["ending"], found["culprit"], found["pr"]) == ("confirmed", COMMITS[CULPRIT], pr)
        assert len(set(nightly.probe_ids())) == len(nightly.probe_ids()) == found["probes"]
        assert f"{COMMITS[CULPRIT][:10]} is the culprit" in command("oncall", "log")
