"""What a recording holds: a few invented days of one repository, cut off with work of every kind unfinished.

Earlier recordings are tested with these same names and numbers, so add to the story and change nothing in it.
It is set long ago, so that whatever would expire by the real calendar has expired already.
"""

import zlib
from datetime import UTC, datetime

from msgspec.structs import replace

from firstfault.cli.commands.dead_letters import REPLAYED
from firstfault.core.baselines import BASELINE_VERSIONS, BASELINES, Baseline, pack_losses, version_key
from firstfault.core.branches import DEFAULT_BRANCHES
from firstfault.core.code_owners import CODE_OWNERS
from firstfault.core.diffs import hunks_of
from firstfault.core.events import codec
from firstfault.core.events.baselines import BaselineChanged, BaselineProposed
from firstfault.core.events.bisection import BisectionChanged
from firstfault.core.events.covers import CoverAsked
from firstfault.core.events.feedback import AnalysisChanged, Correction, FindingMarked
from firstfault.core.events.github import MergeGroup, MergeGroupsSeen, Reactions, RunEnded, Thumb
from firstfault.core.events.incidents import IncidentChanged, IncidentCommanded
from firstfault.core.events.jobs import (
    CommandFinished,
    CommandStarted,
    JobFinished,
    JobReported,
    LogChunk,
    StreamEnded,
)
from firstfault.core.events.losses import MAX_POINTS, LossPoints
from firstfault.core.events.pull_requests import PullRequestChanged, PullRequestCommented, PullRequestDiff
from firstfault.core.events.quarantine import QuarantineRequested
from firstfault.core.events.system import DeadLetter
from firstfault.core.identity import Job, Repo, Run, Step, Stream, short_hash
from firstfault.core.losses import Series
from firstfault.core.messages import Topic
from firstfault.core.quarantine import Entry, KnownError
from firstfault.core.settings.model import ModelSettings
from firstfault.core.shift_changes import SHIFT_CHANGES, CoveredShift, ShiftChange
from firstfault.producers.files.junit.events import report_events
from firstfault.producers.files.junit.report import read_report
from firstfault.producers.github.schedule import heard_from
from tests.support.tool_outputs import pytest_output

REPO, OTHER_REPO = Repo("example/models"), Repo("example/tools")
MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
END = datetime(2024, 3, 6, 12, tzinfo=UTC).timestamp()

SETTINGS = """\
[clickhouse]
keep_logs = "7300d"
keep_results = "7300d"

[[gates]]
repo = "example/models"
groups = [{ name = "training", members = ["reviewer-a"] }]
expect = [{ cases = ["sft"], hardware = "A100", skip_unless_changed = ["models"] }]

[blame]
rerun = { enabled = true }
known_flakes = [{ test = "tests/test_io.py::test_save", owner = "author-a", expires = 2024-12-31 }]

[[rotations]]
name = "ci"
timezone = "UTC"
start = 2024-01-01T09:00:00
shift = "1w"
members = ["oncall-a", "oncall-b"]

[[routes]]
rotation = "ci"
channels = ["webhook"]
ack_timeout = "30m"

[[channels]]
name = "webhook"
type = "webhook"
url_env = "webhook_URL"
secret_env = "webhook_SECRET"

[[bisect]]
repo = "example/models"
workflow = "probe.yml"

[github]
write_interval = "0s"
poll_interval = "0s"
"""

# Not in the settings that are recorded, so that a server which opens them asks nobody.
MODEL = ModelSettings(url="https://models.example/v1", name="model-a")

BASELINE = (2.5, 2.25, 2.0, 1.75, 1.5, 1.25)
DRIFTED = (2.5, 2.25, 2.0, 1.751, 1.501, 1.251)
# Each is the number of a pull request, or the id of a run, or both.
FLAKY, MERGED, GATED, UNEXPLAINED, STREAMING, BROKEN, UNREAD, DEAD, LONG = range(1, 10)
EXPLAINED = 50
ASKING = 30
INSTALLING = 31
GATHERING = 32
NIGHTLY = range(100, 116)
PROBE = 60
SEARCHED = (NIGHTLY[9], 61, 62, NIGHTLY[10])  # the commits from the last fast night to the first slow one

BROKEN_BUILD = "kernels/rope.c:3:5: error: unknown type name 'tensor'\n"
CONSOLE = (
    "loading the data\nTraceback (most recent call last):\n",
    '  File "/workspace/data/chat.py", line 52, in collate\n',
    "    turns = sample['messages']\n",
    "KeyError: 'messages'\n",
)


def sha(number):
    return short_hash("commit", number, length=40)


def job_of(number, name, *, pr=True, attempt=1, repo=REPO):
    where = {"branch": f"topic-{number}", "base_branch": "main", "pr": number, "trigger": "pull_request"}
    where = where if pr else {"branch": "main", "trigger": "push"}
    run = Run(repo, str(number), attempt, workflow="CI", sha=sha(number), **where)
    return Job(run, name, id=f"{number}0{attempt}", runner="runner-1", hardware="A100")


def finished(job, text, at, result="failure", junit=b""):
    """What GitHub's report and log of a run's only job give."""
    ending = "##[error]Process completed with exit code 1.\n" if result == "failure" else ""
    lines = f"##[group]Run {job.name}\n##[endgroup]\n{text}{ending}Cleaning up orphan processes".splitlines()
    data = "".join(f"{datetime.fromtimestamp(at, UTC):%FT%T}.0000000Z {line}\n" for line in lines).encode()
    log = Stream(f"log-{job.id}", "finished", steps=(Step(job.name, result, 1, at - MINUTE, at),))
    tests = Stream(f"tests-{job.id}", "rank", "junit.xml")
    account = JobReported(
        at=at,
        job=job,
        result=result,
        steps=log.steps,
        started_at=at - MINUTE,
        finished_at=at,
        streams=(log.id, tests.id) if junit else (log.id,),
    )
    events = [
        account,
        LogChunk(at=at, job=job, stream=log, offset=0, line=1, data=data),
        StreamEnded(at=at, job=job, stream=log, lines=len(lines), size=len(data)),
        *(report_events([read_report([junit], "junit.xml")], job, tests, at) if junit else ()),
    ]
    return [replace(event, trusted=True) for event in events]


def pull_request(number, state, at, path="data/chat.py"):
    return PullRequestChanged(
        at=at,
        repo=REPO,
        pr=number,
        state=state,
        author="author-a",
        head=sha(number),
        base="main",
        paths=(path,),
    )


def diff_of(change, patches):
    about = {"at": change.at, "repo": REPO, "pr": change.pr, "head": change.head, "base": change.base}
    return PullRequestDiff(**about, hunks=hunks_of(patches))


def _explained(at):
    change = pull_request(EXPLAINED, "open", at)
    patch = "@@ -52 +52 @@\n-    turns = sample['turns']\n+    turns = sample['messages']"
    failure = finished(job_of(EXPLAINED, "chat"), "".join(CONSOLE).replace("KeyError", "LookupError"), at)
    return [diff_of(change, [("data/chat.py", patch)]), change, *failure]


def unit_tests(number, test, at, *, attempt=1, passed=False):
    job, result = job_of(number, "unit", attempt=attempt), "success" if passed else "failure"
    failure = "" if passed else '<failure message="assert 3 == 4">E   assert 3 == 4</failure>'
    case = f'<testcase classname="tests.test_io" name="{test}">{failure}</testcase>'
    junit = f'<testsuites name="pytest tests"><testsuite name="pytest">{case}</testsuite></testsuites>'
    text = "1 passed in 2.0s\n" if passed else f"FAILED tests/test_io.py::{test} - assert 3 == 4\n"
    ended = RunEnded(at=at, repo=REPO, run=job.run, result=result, jobs=(job.id,))
    return [*finished(job, text, at, result, junit.encode()), ended]


def known_error(at):
    return KnownError(error="e", values=(3, 4), text="assert 3 == 4", job_id="j", history_key="h", at=at)


def _quarantine(at):
    test, errors = "tests/test_io.py::test_copy", (known_error(at),)
    entry = Entry(test=test, source="person", owner="author-a", expires_at=at + 7 * DAY, errors=errors)
    return [QuarantineRequested(at=at, repo=REPO, request="quarantine", entry=entry, by="admin-a")]


def _asking_for_cover(at):
    about = {"at": at, "job": job_of(ASKING, "unit"), "stream": Stream("r-asking", "console")}
    data = pytest_output(("test_copy", "assert 3 == 4")).encode()
    return [
        CommandStarted(**about),
        LogChunk(**about, offset=0, line=1, data=data),
        StreamEnded(**about, lines=data.count(b"\n"), size=len(data)),
        CommandFinished(**about, exit_code=1),
        CoverAsked(**about),
    ]


def _asking_for_full_runs(at):
    about = {"at": at, "repo": REPO, "pr": ASKING, "id": "full-run", "author": "author-a"}
    return [PullRequestCommented(**about, commands=("full-run",), insider=True)]


def _override(at):
    covers = (CoveredShift("oncall-b", at, at + 10 * MINUTE),)
    change = ShiftChange(id="override", kind="override", covers=covers, at=at, by="admin-a")
    return [SHIFT_CHANGES.update("ci/override", change, version=1, at=at)]


def _bisect(heard, at):
    incidents = (event.incident for event in heard if isinstance(event, IncidentChanged))
    slowdown = next(incident.id for incident in incidents if incident.problem.kind == "kpi")
    about = {"at": at, "repo": REPO, "incident": slowdown, "request": "bisect"}
    return [IncidentCommanded(**about, verb="bisect", by="oncall-a")]


def _first_probe(heard, at):
    """The second is then dispatched, and never ends."""
    search = next(event.bisection.id for event in heard if isinstance(event, BisectionChanged))
    job = job_of(PROBE, "sft", pr=False)
    job = replace(job, run=replace(job.run, trigger="workflow_dispatch", probe=f"{search}-1"))
    ended = RunEnded(at=at, repo=REPO, run=job.run, result="success", jobs=(job.id,))
    return [*finished(job, _training(BASELINE, 70), at, "success"), ended]


def _training(losses, speed):
    steps = "".join(f"loss: {loss:#.17g}, global_step: {step}\n" for step, loss in enumerate(losses, 1))
    return f"ERROR: could not load the optional profiler\n{steps}kpis\ttrain_speed\t{speed}\n"


def _series(losses):
    return pack_losses(Series(steps=tuple(range(1, len(losses) + 1)), values=losses))


def _console():
    """The stream's start, its chunks, and its end."""
    about = {"at": END, "job": job_of(STREAMING, "train"), "stream": Stream("console", "console")}
    chunks, before = [], ""
    for text in CONSOLE:
        chunks.append(LogChunk(**about, offset=len(before), line=before.count("\n") + 1, data=text.encode()))
        before += text
    ended = StreamEnded(**about, lines=before.count("\n"), size=len(before))
    end = [ended, CommandFinished(**about, exit_code=1), JobFinished(at=END, job=about["job"])]
    return CommandStarted(**about), chunks, end


def gathering(at):
    """A followed file's first line, a routine one that waits to be read, and what ends their job."""
    job = job_of(GATHERING, "export", pr=False)
    about = {"at": at, "job": job, "stream": Stream("export", "rank", "export.log")}
    return [
        LogChunk(**about, offset=0, line=1, data=b"shard 1\n"),
        LogChunk(**about, offset=8, line=2, data=b"shard 2\n"),
        StreamEnded(**about, lines=2, size=16),
        JobReported(at=at, job=job, result="success", streams=("export",)),
    ]


def spooled():
    """What the streaming job's runner has yet to deliver. The third chunk waits for the second."""
    _, chunks, end = _console()
    return [chunks[1], chunks[3], *end]


def unread():
    """What is in the log, and no consumer has seen. It changes none of the recorded answers."""
    row = Baseline(branch="main", case="lora", hardware="A100", version=1, losses=_series(BASELINE), at=END)
    key = _late_baseline().key
    return [
        BASELINES.update(key, row, version=1, at=END),
        BASELINE_VERSIONS.update(version_key(key, 1), row, version=1, at=END),
        *finished(
            job_of(UNREAD, "lint", repo=OTHER_REPO), "data/chat.py:1:8: F401 `os` imported but unused\n", END
        ),
    ]


def _late_baseline():
    """It is announced before its row can be read, as happens on Kafka."""
    losses = _series(BASELINE)
    return BaselineChanged(
        **_request("lora", END), version=1, digest=losses.digest, steps=losses.count, last_loss=BASELINE[-1]
    )


def _request(case, at):
    where = {"repo": REPO, "branch": "main", "case": case, "hardware": "A100"}
    return {**where, "at": at, "request": f"import-{case}", "action": "import", "by": "admin-a"}


def agenda(heard):
    """Yield a time, and a function from that time to what happens then."""
    yield END - 3 * DAY, lambda at: [BaselineProposed(**_request("sft", at), losses=_series(BASELINE))]
    for index, number in enumerate(NIGHTLY):
        job, text = (
            job_of(number, "sft", pr=False),
            _training(BASELINE, (100 if index < 10 else 70) + index % 2),
        )
        yield END - (34 - 2 * index) * HOUR, lambda at, job=job, text=text: finished(job, text, at, "success")
    yield (
        END - 3 * HOUR,
        lambda at: [pull_request(number, "open", at) for number in (FLAKY, MERGED, UNEXPLAINED)],
    )
    yield END - 170 * MINUTE, lambda at: unit_tests(FLAKY, "test_save", at)
    yield END - 160 * MINUTE, lambda at: _feedback(heard, at)
    yield END - 150 * MINUTE, lambda at: unit_tests(FLAKY, "test_save", at, attempt=2, passed=True)
    yield END - 2 * HOUR, lambda at: unit_tests(UNEXPLAINED, "test_load", at)
    yield END - 100 * MINUTE, _explained
    yield END - 90 * MINUTE, _override
    yield END - 80 * MINUTE, _quarantine
    yield END - 70 * MINUTE, lambda at: [pull_request(GATED, "open", at, "models/moe.py")]
    yield END - HOUR, lambda at: finished(job_of(GATED, "sft"), _training(DRIFTED, 70), at, "success")
    yield END - 8 * MINUTE, lambda at: [pull_request(MERGED, "merged", at)]
    yield END - 5 * MINUTE, lambda at: finished(job_of(BROKEN, "build", pr=False), BROKEN_BUILD, at)
    yield END - 4 * MINUTE, lambda at: _bisect(heard, at)
    yield END - 2 * MINUTE, lambda at: _first_probe(heard, at)
    yield END - 2 * MINUTE, lambda at: gathering(at)[:1]
    yield END - 1, lambda at: gathering(at)[1:2]
    yield END - 1, _last_second
    yield END - 1, _asking_for_cover
    yield END - 1, _asking_for_full_runs
    installing = job_of(INSTALLING, "install", pr=False)
    yield (
        END - 40 * HOUR,
        lambda at: finished(installing, "Successfully installed six-1.17.0\n", at, "success"),
    )


def _feedback(heard, at):
    claim = [event for event in heard if isinstance(event, AnalysisChanged)][-1].claims[0]
    finding, run = claim.finding, job_of(FLAKY, "unit").run
    said = {"author": "reviewer-b", "mark": "right", "claim": claim, "correction": Correction(finding)}
    about = {"at": at, "repo": REPO, "pr": FLAKY}
    command = f"wrong {finding} disk_full the scratch disk was full"
    return [
        Reactions(**about, comment_id=FLAKY, thumbs=(Thumb("reviewer-a", "-1", at),)),
        PullRequestCommented(**about, id="1", author="author-a", commands=(command,), insider=True),
        FindingMarked(at=at, repo=REPO, run=run, **said),
    ]


def _long_training(at):
    """It fills a segment. One step is repeated, so that the store gains one row."""
    ones, losses = (1,) * MAX_POINTS, (BASELINE[0],) * MAX_POINTS
    source = {"job": job_of(LONG, "sft"), "stream": "log", "stream_kind": "finished", "trusted": True}
    points = {"steps": ones, "lines": ones, "values": losses, "baseline_values": losses}
    return LossPoints(at=at, repo=REPO, case="sft", hardware="A100", **source, **points)


def _last_second(at):
    started, chunks, _ = _console()
    account = JobReported(at=at, job=job_of(DEAD, "docs"), result="success", trusted=True)
    place = {"role": "diagnose", "source": Topic.JOBS, "partition": 0, "offset": 1}
    return [
        *(started, chunks[0], chunks[2]),
        DeadLetter(at=at, **place, reason="an invented fault", payload=codec.encode(account)),
        REPLAYED.update("an-earlier-letter", at, version=1, at=at),
        heard_from(REPO, at),
        DEFAULT_BRANCHES.update(REPO.key, "main", version=1, at=at),
        CODE_OWNERS.update(REPO.key, zlib.compress(b"/docs/ @reviewer-a\n"), version=1, at=at),
        _long_training(at),
        MergeGroupsSeen(at=at, repo=REPO, groups=(MergeGroup(sha("group"), "main", GATED, sha(BROKEN)),)),
        BaselineProposed(**_request("dpo", at), losses=_series(BASELINE)),
        _late_baseline(),
    ]
