"""One mode's run: traffic and faults, then recovery, then the checks."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

from tests.faults import checks, evidence
from tests.faults.injections import Scene, fill_log_disk
from tests.faults.janitor import Janitor
from tests.faults.plan import kinds_of, make_plan
from tests.faults.sites import Cluster, Embedded
from tests.faults.stories import Post
from tests.faults.traffic import PATIENCE_SECONDS, Line, Traffic
from tests.support.commands import eventually
from tests.support.github_fixtures import GitHub

FRESH_STORIES = 6  # one of each kind
EXTRA_KILLS = 10


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)  # only those whose effect was seen
    counts: dict = field(default_factory=dict)
    violations: list = field(default_factory=list)
    evidence: tuple = ()  # what the checks were given


def run_trial(mode, faults, seed, outage, folder, say):
    outcome, abandoned = Outcome(), threading.Event()
    with ExitStack() as stack:
        janitor = stack.enter_context(closing(Janitor()))
        github = stack.enter_context(closing(GitHub()))
        github.hourly_quota, github.creation_limits = 10**9, {}  # limits come as faults
        make_site = Cluster if mode == "cluster" else Embedded
        site = stack.enter_context(make_site(folder / mode, github, "on-trial", janitor)).start()
        calm = stack.enter_context(Embedded(folder / f"{mode}-undisturbed", github, "undisturbed", janitor))
        stack.callback(abandoned.set)
        traffic = Traffic(seed, github, site.api_urls, abandoned)

        def inject(kind, number):
            began = time.monotonic()
            try:
                kind.inject(Scene(site, traffic.ledger, random.Random(f"{seed}/{number}"), outage, abandoned))
            except Exception as error:
                if not abandoned.is_set():
                    outcome.violations.append(f"during fault {number}, {kind.name}: {error!r}")
                abandoned.set()
            else:
                outcome.faults[kind.name] += 1
                say(f"{mode} {number}/{faults}: {kind.name}, {time.monotonic() - began:.1f} s")

        _storm(site, kinds_of(mode), faults, seed, inject, abandoned)
        traffic.end()
        if not abandoned.is_set():
            say(f"{mode}: sending new traffic, and comparing with an undisturbed run")
            traffic.play_more(FRESH_STORIES)
            _judge(site, calm, traffic.ledger, outcome)
        outcome.violations += traffic.errors
    return outcome


def _storm(site, kinds, count, seed, inject, abandoned):
    if site.broker and not site.broker.process:  # in Docker, where its disk is out of reach
        kinds = [kind for kind in kinds if kind.inject is not fill_log_disk]
    lanes = {}
    with ThreadPoolExecutor() as pool:
        try:
            for number, kind in enumerate(make_plan(kinds, count, seed), 1):
                if kind.lane in lanes:
                    lanes[kind.lane].result()
                if not abandoned.is_set():
                    lanes[kind.lane] = pool.submit(inject, kind, number)
            pool.shutdown()
        except BaseException:
            abandoned.set()
            raise
    # A kill can fall just after a commit, and then there is nothing to read again.
    for number in range(count + 1, count + 1 + EXTRA_KILLS):
        if site.broker and not abandoned.is_set() and not site.events_read_again():
            inject(next(kind for kind in kinds if kind.name == "kill -9 of diagnose"), number)


def _judge(site, calm, ledger, outcome):
    calm.start(small_disks=False)
    with closing(Line()) as line:
        # The runners' events go in bulk, to save time. How they are batched must make no difference.
        events = tuple(event for post in ledger.posts for event in post.events)
        bulk = [Post(events[first : first + 200]) for first in range(0, len(events), 200)]
        for post in bulk + [post for post in ledger.posts if post.webhook]:
            line.send(calm.api_urls()[0], post)
    outcome.violations += [f"undisturbed: {problem}" for problem in _settle(calm, ledger)]
    undisturbed = evidence.collect(calm)
    outcome.violations += _settle(site, ledger, undisturbed)
    found = evidence.collect(site)
    requests = [len(sent) for alerts in found.pages.values() for sent in alerts.values()]
    outcome.counts = {
        "posts acknowledged": len(ledger.posts),
        "lines acknowledged": sum(len(post.lines) for post in ledger.posts),
        "jobs diagnosed": len(found.diagnoses),
        "pull requests with a comment": len(found.comments),
        "incidents paged": len(requests),
        "dead letters": len(found.letters),
        "pages sent again under the same key": sum(requests) - len(requests),
        **site.replays(),
        **dict(sorted(ledger.counts.items())),
    }
    needed = ["posts acknowledged twice"]
    needed += ["pages sent again under the same key"] if outcome.faults["kill -9 in mid-page"] else []
    needed += ["events read again after a takeover"] if site.broker else []
    outcome.evidence = ledger, found, undisturbed
    outcome.violations += checks.violations(*outcome.evidence)
    outcome.violations += checks.replays({name: outcome.counts.get(name, 0) for name in needed})


def _settle(site, ledger, undisturbed=None):
    """Wait until all is as it should be, or for long enough, and stop the workers. Return what ails them."""

    def settled():
        time.sleep(0.5)
        before = len(site.github.requests), len(site.pager.accepted)
        told = not checks.alerts(ledger, evidence.outside(site), undisturbed)
        # A page that was cut off by a kill has arrived, but its repeat is yet to come.
        quiet = told and site.caught_up() and site.pager.all_repeated()
        return quiet and before == (len(site.github.requests), len(site.pager.accepted))

    with suppress(AssertionError):  # the checks say what is missing
        eventually(settled, "recovery", PATIENCE_SECONDS)
    problems = site.ailments()
    site.stop()
    return problems
