"""A language model's paragraph through real servers, embedded and on Kafka with two workers."""

import threading
import time
from contextlib import closing

import httpx

from tests.support.changes import ANSWER, FAILURE, PATCH
from tests.support.commands import LONG_PAUSE, eventually
from tests.support.deployment_fixtures import Deployment
from tests.support.github_sources import REPO, job_log
from tests.support.model_fixtures import KEY, NAME


def test_it_delays_nothing_survives_a_crash_and_is_scored(request, mode, tmp_path, github, model):
    def scores():
        answer = httpx.get(f"{deployment.server.url}/api/v1/feedback/accuracy?repo={REPO}", timeout=60).json()
        return [(s["name"], s["votes_down"]) for s in answer.get("accuracy", ()) if s["dimension"] == "model"]

    may_answer = threading.Event()
    model.answer = lambda body: may_answer.wait(120) and ANSWER
    request.addfinalizer(may_answer.set)
    pull = github.pulls.open(REPO, 7, sha="a" * 40, files=[("train.py", "nets/train.py", PATCH)])
    github.actions.run_job(github.actions.start_run(REPO, pull), "train", "failure", job_log(FAILURE))
    polling = f'repos = ["{REPO}"]\npoll_interval = "1s"\n'
    deployment = Deployment(request, mode, tmp_path, github, model.settings(), model.environ, polling)
    with closing(deployment):
        deployment.start()
        assert "🤖" not in github.await_comment(REPO, 7, "◀")["body"]
        eventually(lambda: model.requests, "the question")
        for server in deployment.servers:
            server.kill()
        may_answer.set()
        deployment.start()
        ours = github.await_comment(REPO, 7, ANSWER)
        github.clock = lambda: time.time() + 30  # a person reads before voting
        github.reactions.add(ours["id"], "reviewer-a", "-1")
        eventually(lambda: scores() == [(NAME, 1)], "the score", pause=LONG_PAUSE)
        assert KEY not in deployment.server.output()
