"""One mode's run: traffic and faults, then recovery, then the checks."""

import math
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from firstfault.core.errors import Unavailable
from tests.faults import checks, evidence, flow
from tests.faults.injections import Scene, fill_log_disk
from tests.faults.janitor import Janitor
from tests.faults.plan import ALONE, chosen_kinds, make_plan
from tests.faults.sites import SITES, Embedded
from tests.faults.stories import HISTORY, KINDS, Post
from tests.faults.traffic import PATIENCE_SECONDS, Line, Traffic
from tests.support.bisection import FIRST_PR, WORKFLOW
from tests.support.commands import eventually
from tests.support.github_fixtures import GitHub

EXTRA_KILLS = 10
KILL_DIAGNOSE = "kill -9 of diagnose"


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)  # only those whose effect was seen
    counts: dict = field(default_factory=dict)
    recoveries: dict = field(default_factory=dict)  # by fault: the most seconds, and the role
    stalls: dict = field(default_factory=dict)  # by role: the most seconds while its health was ok
    violations: list = field(default_factory=list)
    evidence: tuple = ()  # what the checks were given


def run_trial(mode, faults, seed, outage, folder, say, only=()):
    kinds = chosen_kinds(mode, only)
    outcome, abandoned = Outcome(), threading.Event()
    with ExitStack() as stack:
        janitor = stack.enter_context(closing(Janitor()))
        github = stack.enter_context(closing(GitHub()))
        github.hourly_quota, github.creation_limits = 10**9, {}  # limits come as faults
        github.dispatches.add_workflow("probe.yml", WORKFLOW)
        for number, sha in enumerate(HISTORY):
            github.dispatches.commit(sha, pr=FIRST_PR + number)
        site = stack.enter_context(SITES[mode](folder / mode, github, "on-trial", janitor)).bisect().start()
        calm = stack.enter_context(Embedded(folder / f"{mode}-undisturbed", github, "undisturbed", janitor))
        stack.callback(abandoned.set)
        traffic = Traffic(seed, github, site.api_urls, abandoned)
        watch = stack.enter_context(closing(flow.Flow(site, traffic.ledger)))

        def inject(kind, number):
            began, rng = time.monotonic(), random.Random(f"{seed}/{number}")
            scene = Scene(kind.name, site, traffic, watch, rng, outage, abandoned)
            try:
                kind.inject(scene)
                if not scene.harms:
                    with scene.harm(roles=()):
                        pass
                # Half of a kind's repeats leave the next fault to strike in mid-recovery.
                if not outcome.faults[kind.name] or rng.random() < 0.5:
                    scene.await_flow()
            except Exception as error:
                if not abandoned.is_set():
                    outcome.violations.append(f"during fault {number}, {kind.name}: {error!r}")
                abandoned.set()
            else:
                outcome.faults[kind.name] += 1
                say(f"{mode} {number}: {kind.name}, {time.monotonic() - began:.1f} s")

        start = flow.Harm("the start", (), 0, time.monotonic())  # it is no fault, so it is not timed
        eventually(lambda: watch.recovered(start), "the first events to flow", PATIENCE_SECONDS)
        _storm(site, kinds, faults, seed, inject, abandoned)
        _time_recoveries(watch, outcome, abandoned)
        traffic.end()
        if not abandoned.is_set():
            say(f"{mode}: sending new traffic, and comparing with an undisturbed run")
            with ThreadPoolExecutor() as pool:
                starting = pool.submit(calm.start, small_disks=False)
                traffic.play_more(len(KINDS))
            starting.result()
            _judge(site, calm, traffic, outcome)
        outcome.violations += traffic.errors
    return outcome


def _storm(site, kinds, count, seed, inject, abandoned):
    if site.broker and not site.broker.process:  # in Docker, where its disk is out of reach
        kinds = [kind for kind in kinds if kind.inject is not fill_log_disk]
    lanes = {}
    with ThreadPoolExecutor() as pool:
        try:
            for number, kind in enumerate(make_plan(kinds, count, seed), 1):
                for lane, running in lanes.items():
                    if kind.lane == lane or ALONE in (kind.lane, lane):
                        running.result()
                if not abandoned.is_set():
                    lanes[kind.lane] = pool.submit(inject, kind, number)
            pool.shutdown()
        except BaseException:
            abandoned.set()
            raise
    kill = next((kind for kind in kinds if kind.name == KILL_DIAGNOSE), None)
    # A kill can fall just after a commit, and then there is nothing to read again.
    for number in range(count + 1, count + 1 + EXTRA_KILLS):
        if kill and not abandoned.is_set() and not site.events_read_again():
            inject(kill, number)


def _time_recoveries(watch, outcome, abandoned):
    def over():
        return abandoned.is_set() or all(map(watch.recovered, watch.harms))

    with suppress(AssertionError):  # the figures say what is missing
        eventually(over, "events to flow", 2 * flow.LIMIT_SECONDS, pause=0.5)
    watch.close()
    ended = [harm for harm in watch.harms if harm.ended < math.inf]
    outcome.recoveries = flow.longest_recoveries(ended, watch.looks)
    outcome.stalls = flow.longest_silent_stalls(watch.looks)
    outcome.violations += flow.violations(outcome.recoveries, outcome.stalls)


def _judge(site, calm, traffic, outcome):
    ledger = traffic.ledger
    covers = _repeat(ledger, calm)
    stories = [replace(story, culprit="", comment=()) if story.culprit else story for story in ledger.stories]
    unsearched = replace(ledger, stories=stories)
    outcome.violations += [f"undisturbed: {problem}" for problem in _settle(calm, unsearched)]
    undisturbed = evidence.collect(calm, unsearched.stories, covers)
    traffic.await_bisection()
    outcome.violations += _settle(site, ledger, undisturbed)
    found = evidence.collect(site, ledger.stories, ledger.covers)
    requests = [len(sent) for alerts in found.pages.values() for sent in alerts.values()]
    outcome.counts = {
        "posts acknowledged": len(ledger.posts),
        "lines acknowledged": sum(len(post.lines) for post in ledger.posts),
        "jobs diagnosed": len(found.diagnoses),
        "pull requests with a comment": len(found.comments),
        "incidents paged": len(requests),
        "quarantine entries": len(found.entries),
        "covers answered": len(found.covers),
        "bisections": len(found.bisections),
        "probes dispatched": len(found.probes),
        "questions to the model": len(found.questions),
        "questions sent again": sum(len(sent) - 1 for sent in found.questions.values()),
        "dead letters": len(found.letters),
        "pages sent again under the same key": sum(requests) - len(requests),
        **site.replays(),
        **dict(sorted(ledger.counts.items())),
    }
    needed = ["posts acknowledged twice"]
    needed += ["pages sent again under the same key"] if outcome.faults["kill -9 in mid-page"] else []
    needed += ["questions sent again"] if outcome.faults["kill -9 in mid-question"] else []
    needed += ["events read again after a takeover"] if outcome.faults[KILL_DIAGNOSE] else []
    outcome.evidence = ledger, found, undisturbed
    outcome.violations += checks.violations(*outcome.evidence)
    outcome.violations += checks.replays({name: outcome.counts.get(name, 0) for name in needed})


def _repeat(ledger, calm):
    """Send the same again, and return the covers. To save time, the events between calls go in bulk."""
    covers, url = defaultdict(set), calm.api_urls()[0]

    def acknowledged(post):
        with suppress(Unavailable):
            line.send(url, post)
            return True

    with closing(Line(covers)) as line:
        for is_call, group in groupby(ledger.posts, lambda post: bool(post.call)):
            posts = list(group)
            events = tuple(event for post in posts for event in post.events)
            bulk = [Post(events[first : first + 200]) for first in range(0, len(events), 200)]
            for post in posts if is_call else bulk + [post for post in posts if post.webhook]:
                eventually(partial(acknowledged, post), "the undisturbed site", PATIENCE_SECONDS)
    return covers


def _settle(site, ledger, undisturbed=None):
    """Wait until all is as it should be, or for long enough. Return what ails the workers."""

    def settled():
        time.sleep(0.5)
        before = len(site.github.requests), len(site.pager.accepted)
        told = not checks.alerts(ledger, evidence.outside(site), undisturbed)
        # A page that was cut off by a kill has arrived, but its repeat is yet to come.
        quiet = told and site.caught_up() and site.pager.all_repeated()
        return quiet and before == (len(site.github.requests), len(site.pager.accepted))

    with suppress(AssertionError):  # the checks say what is missing
        eventually(settled, "recovery", PATIENCE_SECONDS)
    return site.ailments()
