"""The faults. Each returns only once it has seen its effect and undone its cause, or else raises.

Recovery is timed from the end of `scene.harm()`. A worker's start counts towards it, and a broker's does not.
"""

import signal
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from random import Random

from firstfault.core.events import codec
from firstfault.core.events.jobs import StreamEnded
from firstfault.core.identity import Job, Repo, Run, Stream
from firstfault.core.messages import Topic
from tests.faults.evidence import comments_by, pages_to
from tests.faults.flow import Flow
from tests.faults.sites import CREW, GITHUB_TIMEOUT, READERS, ROLES, Site
from tests.faults.stories import oversized_story
from tests.faults.traffic import PATIENCE_SECONDS, TURNED_AWAY, Traffic
from tests.support.commands import eventually, firstfault
from tests.support.github_server import SECONDARY_LIMIT, problem
from tests.support.kafka_admin import delete_topic

MOST_WORKERS = len(CREW) + 1


@dataclass
class Scene:
    fault: str
    site: Site
    traffic: Traffic
    flow: Flow
    rng: Random
    outage: float  # the least time for which ClickHouse is down
    abandoned: threading.Event
    harms: list = field(default_factory=list)

    @property
    def ledger(self):
        return self.traffic.ledger

    @contextmanager
    def harm(self, roles=ROLES):
        with self.flow.harm(self.fault, roles) as harm:
            self.harms.append(harm)
            yield

    def await_flow(self):
        self.until(lambda: self.flow.recovered(self.harms[-1]), "events to flow through every role")

    def until(self, condition, what):
        def looked():
            assert not self.abandoned.is_set(), "the run was abandoned"
            return condition() or self.abandoned.wait(0.1)

        return eventually(looked, what, PATIENCE_SECONDS)

    def rises(self, count, what):
        """Return a function that waits until the count is above what it is now."""
        before = count()
        return lambda: self.until(lambda: count() > before, what)


def kill(scene, role):
    worker = _at_work(scene, role)
    with scene.harm():
        _kill([worker])
        # Sometimes it is back before its group has missed it.
        scene.abandoned.wait(scene.rng.choice((0, 0, 2)))
    worker.start().ready()


def restart(scene):
    worker = _at_work(scene, scene.rng.choice(ROLES))
    with scene.harm():
        worker.stop()
    worker.start().ready()


def freeze(scene):
    """The others must take over while it is frozen. It then wakes, and must not undo their work."""
    role = scene.rng.choice(("diagnose", "report", "incidents", "notify"))
    worker = _at_work(scene, role)
    others = [other for other in scene.site.having(role) if other is not worker]
    takeover = scene.rises(lambda: sum(_assignments(other, role) for other in others), "a takeover")
    try:
        with scene.harm():
            worker.frozen = True
            worker.process.send_signal(signal.SIGSTOP)
        takeover()
        scene.await_flow()
    finally:
        with scene.harm():
            worker.process.send_signal(signal.SIGCONT)
            worker.frozen = False


def stop_after_oversized_job(scene):
    """Nothing diagnoses for so long that the job's deadline falls due meanwhile, given the default outage."""
    story = oversized_story(scene.traffic.seed, scene.traffic.next_number())
    with scene.harm():
        scene.traffic.send(story.posts[:-1])
        sent = {key: end for key, (_, end) in scene.until(scene.site.offsets, "the log").items()}
        scene.until(lambda: _has_passed(scene.site.offsets(), sent, "diagnose"), "the oversized job")
        for worker in (workers := scene.site.having("diagnose")):
            worker.stop()
        scene.abandoned.wait(2 * scene.outage)
    for worker in [worker.start() for worker in workers]:
        worker.ready()
    scene.await_flow()
    scene.traffic.send(story.posts[-1:])
    scene.ledger.stories.append(story)


def delete_jobs_topic(scene):
    """Nothing waits in it, so nothing may be lost, though jobs are in mid-stream. The workers put it back."""
    site = scene.site
    with scene.harm(), scene.traffic.paused():
        scene.until(lambda: site.caught_up() and not time.sleep(2) and site.caught_up(), "a lull")
        delete_topic(site.settings.kafka, Topic.JOBS)
    scene.until(lambda: all("was deleted" in str(w.health()) for w in site.workers), "health to say so")
    scene.await_flow()
    done = firstfault("damage", "acknowledge", "--config", site.workers[0].config)
    assert "Acknowledged 1." in done.stdout, done.stdout + done.stderr
    scene.until(lambda: not any("damaged" in w.health() for w in site.workers), "health to pass again")


def kill_one_broker(scene, number):
    """The other two must carry on without it."""
    broker = scene.site.brokers[number - 1]
    scene.until(scene.site.in_sync, "every replica to be in sync")
    _at_work(scene, "diagnose")
    with scene.harm():
        broker.stop()
    scene.await_flow()
    broker.start()
    with scene.harm(roles=()):
        scene.until(scene.site.in_sync, "the broker to catch up")


def join(scene):
    if len(scene.site.workers) >= MOST_WORKERS:
        with scene.harm():
            scene.site.workers.pop().stop()
    role = scene.rng.choice(ROLES[1:])
    worker = scene.site.hire((role,))
    scene.site.workers.append(worker.ready())
    scene.until(lambda: worker.count("events_total", role), f"the new worker to get {role}'s events")


def leave(scene):
    if len(scene.site.workers) == len(CREW):
        join(scene)
    worker = scene.site.workers.pop()
    (role,) = worker.roles
    others = scene.site.having(role)
    takeover = scene.rises(lambda: sum(_assignments(other, role) for other in others), "a hand-over")
    with scene.harm():
        worker.stop()
    takeover()


def kill_in_mid_comment(scene):
    _kill_before_answer(scene, partial(_on_write, scene.site.github, "POST"), "a comment")


def kill_in_mid_page(scene):
    _kill_before_answer(scene, scene.site.pager.before_answer.append, "a page")


def kill_in_mid_question(scene):
    _kill_before_answer(scene, scene.site.model.before_answer.append, "a question to the model")


def kill_in_mid_dispatch(scene):
    _kill_before_answer(scene, partial(_on_write, scene.site.github, "POST", path="/dispatches"), "a probe")


def kill_broker(scene, gently=False):
    _at_work(scene, "diagnose")
    with scene.harm():
        scene.site.broker.stop(gently)
        scene.rises(lambda: scene.ledger.counts[TURNED_AWAY], "a post to be turned away")()
        scene.site.broker.start()
    _flowing(scene)


def fill_log_disk(scene):
    site, broker = scene.site, scene.site.broker
    with scene.harm():
        with site.log_disk.full((broker or site.workers[0]).process) as top_up:
            scene.rises(lambda: top_up() or scene.ledger.counts[TURNED_AWAY], "a post to be turned away")()
            scene.abandoned.wait(scene.rng.uniform(0, 3))
        if broker:  # it stops when its disk fails
            broker.restart()
    _flowing(scene)


def fill_store_disk(scene, seconds=0):
    site = scene.site
    _at_work(scene, "store")
    with scene.harm(("store",)), site.store_disk.full(site.clickhouse and site.clickhouse.process) as top_up:
        _without_store(scene, seconds, top_up)


def stop_clickhouse(scene):
    if not (server := scene.site.clickhouse):
        return fill_store_disk(scene, scene.outage)
    _at_work(scene, "store")
    with scene.harm(("store",)):
        server.stop()
        try:
            return _without_store(scene, scene.outage)
        finally:
            server.start()


def github_errors(scene):
    status = scene.rng.choice((500, 502, 503, 504))
    _answer_with(scene, lambda work: problem(status, "Error"), times=scene.rng.randint(1, 6))


def github_error_after_write(scene):
    _after_write(scene, lambda: problem(502, "Error"))


def github_timeout_after_write(scene):
    _after_write(scene, lambda: time.sleep(GITHUB_TIMEOUT + 1))


def github_secondary_limit(scene):
    status, wait = scene.rng.choice((403, 429)), {"Retry-After": scene.rng.randint(1, 3)}
    _answer_with(scene, lambda work: problem(status, SECONDARY_LIMIT, wait))


def github_primary_limit(scene):
    github = scene.site.github
    seen = len(github.requests)

    def refused():
        if any(request.status == 403 for request in github.requests[seen:]):
            return True
        return github.use_up_quota(resets_in=3)

    scene.until(refused, "a request over the quota")


def poison(scene):
    """Bytes that are no event, an event of a later format, or one that a processor cannot store."""
    rng, topic = scene.rng, scene.rng.choice(list(READERS))
    mark = rng.randbytes(8)
    job = Job(Run(Repo("example/poison"), mark.hex()), "test")
    unstorable = StreamEnded(at=time.time(), job=job, stream=Stream("s" * 20_000, "console"), lines=1, size=1)
    topic, payload, roles = rng.choice(
        [
            (topic, bytes([codec.FORMAT]) + mark, READERS[topic]),
            (topic, bytes([codec.FORMAT + 1]) + mark, READERS[topic]),
            (Topic.JOBS, codec.encode(unstorable), ("diagnose",)),
        ]
    )
    scene.ledger.poison[payload] = roles  # the checks look for it among the dead letters
    scene.until(lambda: scene.site.append(topic, payload), "the log to take the poison")


def _at_work(scene, role):
    """Return a worker that has just now done something in that role."""
    workers = scene.site.having(role)
    scene.rng.shuffle(workers)
    if role == "api":
        _flowing(scene)
        return workers[0]
    before = {worker: worker.count("events_total", role) for worker in workers}
    return scene.until(
        lambda: next((w for w in workers if w.count("events_total", role) not in (0, before[w])), None),
        f"{role} to be at work",
    )


def _has_passed(offsets, ends, role):
    return offsets and all(offsets[key][0] >= end for key, end in ends.items() if key[0] == role)


def _flowing(scene):
    scene.rises(lambda: len(scene.ledger.posts), "an acknowledgement")()


def _assignments(worker, role):
    return sum(f" {role}." in line and "has partitions" in line for line in worker.output().splitlines())


def _kill(workers):
    for worker in workers:
        worker.kill()
        assert worker.process.returncode == -signal.SIGKILL, f"{worker.folder.name} had ended by itself"


def _kill_before_answer(scene, arm, what):
    """The service has done as it was asked, and the sender dies before it can record that."""
    asked, killed, senders = threading.Event(), threading.Event(), scene.site.having("notify")

    def strike():
        asked.set()
        killed.wait(60)

    arm(strike)
    try:
        scene.until(asked.is_set, what)
        with scene.harm():
            _kill(senders)
    finally:
        killed.set()
    for worker in [sender.start() for sender in senders]:
        worker.ready()


def _without_store(scene, seconds, top_up=lambda: None):
    """Keep it so until it has held events back, and stories begun since have got a comment and a page."""
    site, since, counts = scene.site, time.time(), scene.ledger.counts
    said = sum(worker.output().count("is waiting: ClickHouse") for worker in site.hired)

    def alerts():
        top_up()
        stories = [story for story in scene.ledger.stories if story.begun_at > since]
        comments, pages = comments_by(site.github, site.login), pages_to(site.pager)
        found = sum((s.repo, s.pr) in comments for s in stories), sum(s.repo in pages for s in stories)
        held_back = sum(worker.output().count("is waiting: ClickHouse") for worker in site.hired) > said
        return all(found) and held_back and time.time() >= since + seconds and found

    comments, pages = scene.until(alerts, "comments and pages while the store is down")
    counts["comments while the store was down"] += comments
    counts["pages while the store was down"] += pages


def _answer_with(scene, act, method=None, path="", times=1):
    met = []
    scene.site.github.intercept(lambda work: met.append(1) or act(work), method, path, times)
    scene.until(lambda: len(met) >= times, "a request to GitHub")


def _after_write(scene, answer):
    written, method = threading.Event(), scene.rng.choice(("POST", "PATCH"))
    _on_write(scene.site.github, method, lambda: written.set() or answer())
    scene.until(written.is_set, f"a {method} to a comment")


def _on_write(github, method, answer, path="/comments"):
    """Replace the answer to the next such write that succeeds."""

    def act(work):
        if (reply := work()).status < 300:
            return answer()
        _on_write(github, method, answer, path)
        return reply

    github.intercept(act, method, path)
