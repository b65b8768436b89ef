"""Plays a repository's CI towards the report stage, as verdicts."""

from itertools import count

from msgspec.structs import replace

from benchmarks.simulation.faults import with_failures
from firstfault.core.events.blame import VERSION_STEP
from firstfault.core.events.effects import Comment, Wanted
from firstfault.core.events.github import RunEnded
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.findings import Finding, Words
from firstfault.core.identity import Job, Run, short_hash
from firstfault.core.settings.root import parse_settings
from firstfault.streams.topology import report_stage
from tests.support.rig import Rig
from tests.support.runners import REPO

HOUR = 3600
DAY = 24 * HOUR


def fault(signature="boom", category="exception", file="src/loader.py", **fields):
    text = fields.pop("text", f"RuntimeError: {signature}")
    return Finding(
        id=short_hash(signature, length=6),
        category=category,
        signature=signature,
        stream="log",
        line=9,
        text=text,
        lines=(8, 9),
        excerpt=(f'  File "/work/models/{file}", line 3, in load', text),
        cause=Words("It raised an error.", "抛出了异常。"),
        advice=Words("Fix the code.", "请修复代码。"),
        rule="exception.raised",
        **{"step": "test", **fields},
    )


BOOM = fault()
NETWORK = fault("reset", "network", transient=True)


def commit(pr, push=0):
    return short_hash(pr, push, length=40)


class Repository(Rig):
    def __init__(self, toml=""):
        super().__init__(report_stage(parse_settings(toml, "firstfault.toml")))
        self._numbers = count(100)

    def change(self, pr, paths=None, *, author=None, state="open", push=0):
        author, paths = author or f"author-{pr}", tuple(paths or [f"src/feature{pr}.py"])
        head = commit(pr, push)
        self.send(
            PullRequestChanged(
                at=self.now, repo=REPO, pr=pr, state=state, author=author, head=head, base="main", paths=paths
            )
        )

    def run(self, pr=None, push=0, **fields):
        """A new run: of a pull request, or else of a new commit on the base branch."""
        number = next(self._numbers)
        where = {"branch": f"topic-{pr}", "trigger": "pull_request"} if pr else {"branch": "main"}
        fields = {"sha": commit(pr, push if pr else number), **where, **fields}
        return Run(REPO, str(number), workflow="CI", pr=pr, **fields)

    def verdict(self, run, *findings, name="unit", runner="", trusted=True, **fields):
        """Make the verdict of a job that takes a minute from now. With findings, it fails."""
        number, started_at = next(self._numbers), self.now
        self.now += 60
        given = {"result": "failure" if findings else "success", "settled": True, "started_at": started_at}
        verdict = Verdict(
            at=self.now,
            repo=REPO,
            job_key=f"{run.attempt_key}/{name}",
            version=number * VERSION_STEP,
            job=Job(run, name, id=str(number), runner=runner, url=f"https://ci.example/job/{number}"),
            finished_at=self.now,
            streams=(StreamSummary(id="log", kind="finished", trusted=trusted),),
            findings=findings,
            analysis="rules 1",
            **given | fields,
        )
        return verdict if "failures" in fields else with_failures(verdict)

    def job(self, run, *findings, **fields):
        self.send(verdict := self.verdict(run, *findings, **fields))
        return verdict

    def rerun(self, verdict, *findings, **fields):
        again = replace(verdict.job.run, attempt=verdict.job.run.attempt + 1)
        return self.job(again, *findings, name=verdict.job.name, **fields)

    def flake(self, pr, *findings, **fields):
        """A job fails, and passes on a rerun."""
        failed = self.job(self.run(pr), *(findings or [BOOM]), **fields)
        self.rerun(failed, **{name: fields[name] for name in fields.keys() & {"trusted", "origin"}})
        return failed

    def end(self, *verdicts, **fields):
        jobs = tuple(verdict.job.id for verdict in verdicts)
        self.send(
            RunEnded(at=self.now, repo=REPO, run=verdicts[0].job.run, result="failure", jobs=jobs, **fields)
        )

    def newest(self, verdict):
        return max((v for v in self.all(Verdict) if v.job_key == verdict.job_key), key=lambda v: v.version)

    def blame(self, verdict):
        """The first finding's blame, then the kinds of its evidence."""
        finding = self.newest(verdict).findings[0]
        return (finding.blame, *(evidence.kind for evidence in finding.evidence))

    def fail(self, pr, *findings, **fields):
        """Return the blame of a new run's failure."""
        return self.blame(self.job(self.run(pr), *(findings or [BOOM]), **fields))

    def effects(self, kind):
        return [wanted.effect for wanted in self.all(Wanted) if isinstance(wanted.effect, kind)]

    def comments(self, pr):
        return [comment.bodies[0] for comment in self.effects(Comment) if comment.pr == pr]
