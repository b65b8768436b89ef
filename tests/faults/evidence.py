"""What a site has to show in the end, as plain values."""

import re
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, replace

import httpx

from firstfault.core.events import codec
from firstfault.core.messages import Topic
from firstfault.server.hosts import open_host
from firstfault.sinks.clickhouse.store import Store
from firstfault.streams.report.summary.json import job_json
from tests.faults.sites import AUTHORIZATION

_http = httpx.Client(verify=False, trust_env=False, headers=AUTHORIZATION, timeout=60)


@dataclass
class Evidence:
    comments: dict  # by repository and pull request: the bodies
    pages: dict  # by repository, then by alert: each request for it
    lines: list = field(default_factory=list)  # of ((run, attempt, stream, number), text), with any repeats
    diagnoses: dict = field(default_factory=dict)  # by run, attempt and job: one for each job of that name
    incidents: dict = field(default_factory=dict)  # by repository: the ids in the store
    letters: set = field(default_factory=set)  # of (payload, role)
    entries: set = field(default_factory=set)  # of (repository, test) in the quarantine
    covers: dict = field(default_factory=dict)  # by stream: each answer, as (covered, reason)
    probes: list = field(default_factory=list)  # the id of each that GitHub was asked to start
    bisections: dict = field(default_factory=dict)  # by repository: those of its incidents
    questions: dict = field(default_factory=dict)  # by the name in them: each that the model got


def outside(site):
    """What people have been told so far."""
    return Evidence(comments_by(site.github, site.login), pages_to(site.pager))


def collect(site, stories, covers):
    """It stops the site's workers, since the embedded store admits one process."""
    url = site.api_urls()[0]
    entries = {
        (repo, entry["test"])
        for repo in {story.repo for story in stories if story.entry}
        for entry in _get(url, "quarantine", repo)["entries"]
    }
    bisections = {story.repo: bisections_of(url, story.repo) for story in stories if story.culprit}
    site.stop()
    found = replace(outside(site), entries=entries, covers=dict(covers), bisections=bisections)
    found.questions = site.model.questions()
    found.probes = [r.body["inputs"]["probe"] for r in site.github.writes() if r.path.endswith("/dispatches")]
    with closing(Store(site.settings.clickhouse, site.data / "store", {})) as store:
        # Every copy that has not been merged away, so that a bad one cannot hide behind a good one.
        rows = store.query("SELECT run_id, attempt, stream, line, text FROM log_line_rows", binary=["text"])
        probes = {str(run["id"]) for run, _, _ in site.github.dispatches.started}  # the ledger has none
        found.lines = [(tuple(place), text) for *place, text in rows if place[0] not in probes]
        for (payload,) in store.query("SELECT verdict FROM job_rows FINAL", binary=["verdict"]):
            verdict = codec.decode(payload)
            key = verdict.job.run.id, verdict.job.run.attempt, verdict.job.name
            found.diagnoses.setdefault(key, []).append(job_json(verdict))
        for repo, incident in store.query("SELECT repo, id FROM incident_rows FINAL"):
            found.incidents.setdefault(repo, []).append(incident)
    with closing(open_host(site.settings, site.data)) as host:
        found.letters = {(letter.payload, letter.role) for letter in host.read(Topic.DEAD_LETTERS)}
    return found


def bisections_of(url, repo):
    return [one["bisection"] for one in _get(url, "incidents", repo)["incidents"] if one["bisection"]]


def undated(text):
    """An entry expires a day later if midnight falls before the undisturbed run."""
    return re.sub(r"\d{4}-\d\d-\d\d", "DATE", text)


def _get(url, what, repo):
    return _http.get(f"{url}/api/v1/{what}", params={"repo": repo}).raise_for_status().json()


def comments_by(github, login):
    found = defaultdict(list)
    with github.lock:
        for repo, pr, row in github.comment_store.rows.values():
            if row["user"]["login"] == login:
                found[repo, pr].append(undated(row["body"]))
    return dict(found)


def pages_to(pager):
    """The pager wakes somebody once for each key, however often it is sent."""
    found = {}
    for request in list(pager.accepted):
        repo = request.get("payload", {}).get("source")
        found.setdefault(repo, {}).setdefault(request["dedup_key"], []).append(request)
    return found
