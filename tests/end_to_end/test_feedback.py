"""Feedback through real servers, embedded and on Kafka with two workers."""

import re
import time
from contextlib import closing

import httpx

from tests.support.commands import LONG_PAUSE, eventually
from tests.support.deployment_fixtures import Deployment
from tests.support.github_sources import REPO, job_log


def test_a_thumb_and_a_correction_reach_the_rules_score(request, mode, tmp_path, github):
    def counts():
        answer = httpx.get(f"{deployment.server.url}/api/v1/feedback/accuracy?repo={REPO}", timeout=60).json()
        scores = (score for score in answer.get("accuracy", ()) if score["dimension"] == "rule")
        return [(score["name"], score["votes_up"], score["corrections"]) for score in scores]

    pull = github.pulls.open(REPO, 7, sha="a" * 40)
    github.actions.run_job(github.actions.start_run(REPO, pull), "train", "failure", job_log())
    polling = f'repos = ["{REPO}"]\npoll_interval = "1s"\n'
    with closing(Deployment(request, mode, tmp_path, github, github_keys=polling)) as deployment:
        deployment.start()
        ours = github.await_comment(REPO, 7, "KeyError")
        github.clock = lambda: time.time() + 30  # a person reads before voting
        github.reactions.add(ours["id"], "reviewer-a", "+1")
        finding = re.search(r"`(?!aaaaaa)([0-9a-f]{6})`", ours["body"])[1]
        github.pulls.comment(pull, "author-a", f"/firstfault wrong {finding} network")
        eventually(lambda: counts() == [("exception.raised", 1, 1)], "the score", pause=LONG_PAUSE)
