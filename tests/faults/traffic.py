"""Plays the stories to the servers, and keeps the ledger of what they acknowledged."""

import math
import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

import httpx

from firstfault.core.errors import Unavailable
from firstfault.transport.ingest import COVER_PATH, IngestClient
from tests.faults.evidence import bisections_of, undated
from tests.faults.sites import AUTHORIZATION, TOKEN
from tests.faults.stories import ADD_PATH, BISECTED_REPOS, bisected_story, make_story, run_probes
from tests.support.commands import eventually
from tests.support.github_sources import deliver

RUNNERS = 4
# After each post a runner rests for ten times as long as it took, so a slow machine gets no endless backlog.
PAUSE_SECONDS = (0.3, 2.0)
LOST_ANSWERS = 0.05  # the share of posts that are followed by an earlier one again
PATIENCE_SECONDS = 400
PROBE_SECONDS = 0.3  # between looks for a probe to run
TURNED_AWAY = "posts turned away"


@dataclass
class Ledger:
    """It is written from the servers' answers alone, and kept where no fault can reach it."""

    stories: list = field(default_factory=list)  # all of whose posts were acknowledged
    posts: list = field(default_factory=list)
    poison: dict = field(default_factory=dict)  # by payload: the roles that must set it aside
    covers: dict = field(default_factory=lambda: defaultdict(set))  # by stream: each answer
    counts: Counter = field(default_factory=Counter)


class Line:
    """One sender's connections."""

    def __init__(self, covers):
        self._covers = covers
        self._ingest, self._http = {}, httpx.Client(verify=False, trust_env=False)

    def send(self, url, post):
        """Return on an acknowledgement, and raise `Unavailable` where a sender would try again."""
        if post.events:
            self._ingest[url] = self._ingest.get(url) or IngestClient(url, TOKEN, timeout=60)
            return self._ingest[url].publish(post.events)
        path, arguments = post.call or ("", {})
        try:
            if post.webhook:
                response = deliver(url, *post.webhook, client=self._http)
            else:
                response = self._http.post(url + path, headers=AUTHORIZATION, timeout=90, **arguments)
        except httpx.TransportError as error:
            raise Unavailable(f"no answer from {url}") from error
        if response.status_code == 503:
            # A cover or an entry is also refused while a later role is behind, which is no sign of the log.
            raise Unavailable(response.text if post.call else f"{url} answered 503: {response.text}")
        if (path, response.status_code) == (ADD_PATH, 404):
            raise Unavailable("the test's error is not known yet")
        response.raise_for_status()
        if path == COVER_PATH:
            cover = response.json()
            self._covers[cover["stream"]].add((cover["covered"], undated(cover["reason"])))
        return None

    def close(self):
        for client in (self._http, *self._ingest.values()):
            client.close()


class Traffic:
    def __init__(self, seed, github, urls, abandoned):
        self.ledger, self.errors = Ledger(), []
        self.seed, self._github, self._urls, self._abandoned = seed, github, urls, abandoned
        self._numbers, self._ending = count(), threading.Event()
        self._posting, self._resumed = [], threading.Event()
        self._resumed.set()
        # Numbered apart, so that the other stories keep their order of kinds.
        self._repos, self._beginning = enumerate(BISECTED_REPOS, 90_000), threading.Lock()
        plays = enumerate([self._play_next] * RUNNERS + [self._play_bisection])
        self._threads = [threading.Thread(target=self._run, args=play, daemon=True) for play in plays]
        for thread in self._threads:
            thread.start()

    def end(self):
        """Let the stories under way finish. The ledger is then whole, though a bisection may still run."""
        self._ending.set()
        with self._beginning:
            for thread in self._threads[:RUNNERS]:
                thread.join()

    def await_bisection(self):
        self._threads[-1].join()

    @contextmanager
    def paused(self):
        """No post is under way inside it."""
        self._resumed.clear()
        try:
            eventually(lambda: not self._posting, "the posts under way", PATIENCE_SECONDS)
            yield
        finally:
            self._resumed.set()

    def next_number(self):
        return next(self._numbers)

    def send(self, posts):
        with closing(Line(self.ledger.covers)) as line:
            for post in posts:
                self._insist(line, random.Random(self.seed), post)
                self.ledger.posts.append(post)

    def play_more(self, stories):
        with closing(Line(self.ledger.covers)) as line:
            for _ in range(stories):
                self._play_next(line, random.Random(self.seed))

    def _run(self, runner, play):
        rng = random.Random(f"{self.seed}/runner/{runner}")
        try:
            with closing(Line(self.ledger.covers)) as line:
                while not (self._ending.is_set() or self._abandoned.is_set()):
                    play(line, rng)
        except Exception as error:
            self.errors.append(f"a runner gave up: {error!r}")

    def _play_next(self, line, rng):
        self._play(line, rng, make_story(self.seed, self.next_number(), self._github))

    def _play_bisection(self, line, rng):
        """Run its probes until it is over. One that long outlasts the traffic is left to the checks."""
        with self._beginning:
            if self._ending.is_set():
                return
            number, repo = next(self._repos)
            self._play(line, rng, story := bisected_story(self.seed, number, self._github, repo))
        deadline = math.inf
        while time.monotonic() < deadline and not self._abandoned.wait(PROBE_SECONDS):
            if self._ending.is_set():
                deadline = min(deadline, time.monotonic() + PATIENCE_SECONDS)
            for post in run_probes(story, self._github):
                self._insist(line, rng, post)
            with suppress(httpx.HTTPError):
                if any(one["ending"] != "running" for one in bisections_of(rng.choice(self._urls()), repo)):
                    return

    def _play(self, line, rng, story):
        for place, post in enumerate(story.posts):
            began = time.monotonic()
            self._insist(line, rng, post)
            pause = min(max(PAUSE_SECONDS[0], 10 * (time.monotonic() - began)), PAUSE_SECONDS[1])
            self.ledger.posts.append(post)
            if rng.random() < LOST_ANSWERS:
                self._insist(line, rng, story.posts[rng.randint(0, place)])
                self.ledger.counts["posts acknowledged twice"] += 1
            self._ending.wait(rng.uniform(0, 2 * pause))
        self.ledger.stories.append(story)

    def _insist(self, line, rng, post):
        def acknowledged():
            assert not self._abandoned.is_set(), "the run was abandoned"
            self._posting.append(line)
            try:
                if not self._resumed.is_set():
                    return False
                line.send(rng.choice(self._urls()), post)
            except Unavailable as error:
                answered = "answered 503" in str(error)
                self.ledger.counts[TURNED_AWAY if answered else "posts unanswered"] += 1
                self._abandoned.wait(0.2)
                return False
            finally:
                self._posting.remove(line)
            return True

        eventually(acknowledged, "an acknowledgement", PATIENCE_SECONDS)
