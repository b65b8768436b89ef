"""A repository with a rotation, on an injected clock, whose jobs do what the test says."""

from datetime import UTC, datetime
from itertools import count

from benchmarks.simulation.faults import with_failures
from firstfault.core.events.blame import VERSION_STEP
from firstfault.core.events.effects import Attempted, Wanted
from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.events.kpis import KpiChanged
from firstfault.core.events.pages import Page
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.findings import Finding, Words
from firstfault.core.identity import Job, Repo, Run, short_hash
from firstfault.core.incidents import INCIDENTS
from firstfault.core.kpis import KpiChange, KpiPoint, KpiSeries
from firstfault.core.messages import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.root import parse_settings
from firstfault.streams.notify.outbox import Outbox
from firstfault.streams.notify.page_tracker import PageTracker
from firstfault.streams.report.kpis.samples import KpiSamples
from firstfault.streams.report.kpis.series import KpiWatches
from firstfault.streams.topology import blame_processors, incident_stage
from tests.support.rig import Rig

REPO = Repo("example/models")
MINUTE, HOUR, DAY = 60, 3600, 86_400
NOON = datetime(2026, 9, 1, 4, tzinfo=UTC).timestamp()  # in Shanghai, on oncall-a's first day

ROTATION = """
[[rotations]]
name = "ci"
timezone = "Asia/Shanghai"
start = 2026-09-01T09:00:00
shift = "1d"
members = ["oncall-a", "oncall-b", "oncall-c"]
"""
ONCALL = f"""{ROTATION}
[[channels]]
name = "chat"
type = "slack"
url_env = "CHAT"
[[channels]]
name = "phone"
type = "pagerduty"
key_env = "PHONE"
[[routes]]
rotation = "ci"
channels = ["chat", "phone"]
"""


def finding(text, category="compile_error", **fields):
    place = {"stream": "log", "line": 9, "lines": (9, 9), "certain": True, "step": "run"}
    words = {"text": text, "cause": Words(text, f"错误：{text}"), "advice": Words("Look.", "请查看。")}
    return Finding(
        id=short_hash(text), category=category, signature=short_hash(text), **place | words | fields
    )


class Duty(Rig):
    """Real blame, KPI and outbox processors run too. Channels in `down` fail, and the others deliver."""

    def __init__(self, toml="", oncall=ONCALL, now=NOON):
        self.settings = settings = parse_settings(toml + oncall, "firstfault.toml")
        report = [KpiSamples(settings.kpis, settings.precision), KpiWatches(), *blame_processors(settings)]
        outbox = Stage("notify", Topic.EFFECTS, [Outbox(), PageTracker(())], self._deliver)
        super().__init__(Stage("report", Topic.RESULTS, report), incident_stage(settings), outbox, now=now)
        self.down, self.delivered = set(), []
        self._numbers, self._answers = count(1), []

    def _deliver(self, attempt):
        page, outcome = attempt.wanted.effect, "retry"
        if page.channel not in self.down:
            outcome = "delivered"
            self.delivered.append((self.now, page))
        about = {"destination": page.destination, "version": attempt.wanted.version, "number": attempt.number}
        self._answers.append(Attempted(at=self.now, outcome=outcome, **about))

    def publish(self, events):
        super().publish(events)
        while self._answers:
            super().publish([self._answers.pop(0)])

    def pass_time(self, seconds, step=MINUTE):
        for _ in range(int(seconds // step)):
            self.wait(step)

    def verdict(self, name, *findings, sha=None, pr=None, runner="", trigger="push", branch="main", **fields):
        """Each is queued a little after the last, and by default is for a commit of its own."""
        number = next(self._numbers)
        self.now += 0.01
        trigger, branch = ("pull_request", f"topic-{pr}") if pr else (trigger, branch)
        run = Run(REPO, str(number), 1, "CI", sha or short_hash(number), branch, pr=pr, trigger=trigger)
        defaults = {
            "version": VERSION_STEP,
            "result": "failure" if findings else "success",
            "settled": True,
            "started_at": self.now,
            "streams": (StreamSummary(id="log", kind="finished", trusted=True),),
        }
        job = Job(run, name, runner=runner, url=f"https://ci.example/jobs/{number}")
        about = {"at": self.now, "repo": REPO, "job_key": f"job-{number}", "job": job, "findings": findings}
        return with_failures(Verdict(**about | defaults | fields))

    def job(self, *arguments, **fields):
        self.send(verdict := self.verdict(*arguments, **fields))
        return verdict

    def broken(self, name="build", text="no such member"):
        """Break the base branch, wait for the page, and return the incident's id."""
        self.job(name, finding(text))
        self.pass_time(2 * MINUTE)
        return self.incidents()[-1].id

    def pull_request(self, pr, author, state="open", paths=("models/optimizer.py",)):
        self.now += 0.01
        about = {"pr": pr, "author": author, "state": state, "head": short_hash(pr), "base": "main"}
        self.send(PullRequestChanged(at=self.now, repo=REPO, paths=paths, **about))

    def kpi_change(self, job, name="train_speed", version=1, origin="live", **fields):
        good = KpiPoint(job_key="good", run="1", sha="600d", at=self.now - DAY, value=100)
        bad = KpiPoint(job_key="bad", run="2", sha="bad0", at=self.now, value=80)
        levels = {"before": 100, "after": 80, "noise": 0.01, "last_good": good, "first_bad": bad}
        change = KpiChange(
            **{"id": job, "kind": "regression", "cause": "code", "evidence": ()} | levels | fields
        )
        series = KpiSeries(branch="main", workflow="CI", job=job, name=name, source="declared")
        about = {
            "series": series,
            "change": change,
            "rule": self.settings.kpis.rule(name, "declared", job, None),
        }
        self.send(KpiChanged(at=self.now, origin=origin, repo=REPO, version=version, **about))

    def order(self, incident, verb, by="oncall-a", **fields):
        about = {"incident": incident, "request": f"request-{next(self._numbers)}", "verb": verb, "by": by}
        self.send(command := IncidentCommanded(at=self.now, repo=REPO, **about, **fields))
        return command

    def incidents(self):
        return sorted((row for _, row in INCIDENTS.scan(self.tables)), key=lambda row: row.opened_at)

    def only(self):
        (incident,) = self.incidents()
        return incident

    def pages(self, action="trigger"):
        effects = (wanted.effect for wanted in self.all(Wanted))
        return [page for page in effects if isinstance(page, Page) and page.action == action]

    def paged(self, action="trigger"):
        return [(page.person, page.channel) for page in self.pages(action)]
