"""What a site has to show in the end, as plain values."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field

from firstfault.core.events import codec
from firstfault.core.messages import Topic
from firstfault.server.hosts import open_host
from firstfault.sinks.clickhouse.store import Store
from firstfault.streams.report.summary.json import job_json


@dataclass
class Evidence:
    comments: dict  # by repository and pull request: the bodies
    pages: dict  # by repository, then by alert: each request for it
    lines: list = field(default_factory=list)  # of ((run, attempt, stream, number), text), with any repeats
    diagnoses: dict = field(default_factory=dict)  # by run, attempt and job: one for each job of that name
    incidents: dict = field(default_factory=dict)  # by repository: the ids in the store
    letters: set = field(default_factory=set)  # of (payload, role)


def outside(site):
    """What people have been told so far."""
    return Evidence(comments_by(site.github, site.login), pages_to(site.pager))


def collect(site):
    """The embedded store admits one process, so stop the site's workers first."""
    found = outside(site)
    with closing(Store(site.settings.clickhouse, site.data / "store", {})) as store:
        # Every copy that has not been merged away, so that a bad one cannot hide behind a good one.
        rows = store.query("SELECT run_id, attempt, stream, line, text FROM log_line_rows", binary=["text"])
        found.lines = [(tuple(place), text) for *place, text in rows]
        for (payload,) in store.query("SELECT verdict FROM job_rows FINAL", binary=["verdict"]):
            verdict = codec.decode(payload)
            key = verdict.job.run.id, verdict.job.run.attempt, verdict.job.name
            found.diagnoses.setdefault(key, []).append(job_json(verdict))
        for repo, incident in store.query("SELECT repo, id FROM incident_rows FINAL"):
            found.incidents.setdefault(repo, []).append(incident)
    with closing(open_host(site.settings, site.data)) as host:
        found.letters = {(letter.payload, letter.role) for letter in host.read(Topic.DEAD_LETTERS)}
    return found


def comments_by(github, login):
    found = defaultdict(list)
    with github.lock:
        for repo, pr, row in github.comment_store.rows.values():
            if row["user"]["login"] == login:
                found[repo, pr].append(row["body"])
    return dict(found)


def pages_to(pager):
    """The pager wakes somebody once for each key, however often it is sent."""
    found = {}
    for request in list(pager.accepted):
        repo = request.get("payload", {}).get("source")
        found.setdefault(repo, {}).setdefault(request["dedup_key"], []).append(request)
    return found
