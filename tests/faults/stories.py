"""The traffic: seeded pull requests and broken base branches, each with what must come of it."""

import random
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from firstfault.core.events import codec
from firstfault.core.events.covers import CoverAsked
from firstfault.core.events.jobs import LogChunk
from firstfault.core.identity import Job, Repo, Run, short_hash
from firstfault.transport.ingest import COVER_PATH
from tests.support import changes
from tests.support.bisection import COMMITS, FIRST_PR
from tests.support.github_sources import job_log
from tests.support.runners import TRACEBACK, Command, finish
from tests.support.tool_outputs import pytest_output

SHARED_REPOS = 8
BISECTED_REPOS = [f"example/bisected-{number}" for number in range(500)]
EXPLAINED_REPOS = "example/explained-*"
HISTORY = COMMITS[:5]  # of every bisected repository
ADD_PATH = "/api/v1/quarantine/add"
FAILURES = (
    TRACEBACK.replace("hidden_size", "{name}"),
    "=== FAILURES ===\n____ test_{name} ____\n>       assert shape == 3\nE       assert 4 == 3\n"
    "=== short test summary info ===\nFAILED tests/test_ops.py::test_{name} - assert 4 == 3\n"
    "=== 1 failed, 80 passed in 9.10s ===\n",
    "kernels/{name}.c:3:5: error: unknown type name '{name}_t'\nmake: *** [Makefile:9: all] Error 1\n",
)
COMPILE_ERROR = FAILURES[2]  # on the base branch it pages at once
AWKWARD_LINES = (
    b"\n",
    b"\x1b[32mok\x1b[0m\n",
    b"10%\r55%\r100%\r\n",
    b"caf\xe9\t\\n\n",
    "加载数据\n".encode(),
)


class Post(NamedTuple):
    """One request: events, a webhook or a call to the API. `lines` must be stored once it is acknowledged."""

    events: tuple = ()
    webhook: tuple = ()
    call: tuple = ()  # the path, and httpx's arguments
    lines: tuple = ()  # of ((run, attempt, stream, number), text)


@dataclass
class Story:
    repo: str
    run: str
    pr: int | None = None
    posts: list = field(default_factory=list)
    results: dict = field(default_factory=dict)  # by run, attempt and job
    comment: tuple = ()  # what its one comment must say in the end; empty if it must have none
    page: str = ""  # what its one page must quote; empty if it must have none
    entry: str = ""  # the test that it quarantines
    covers: dict = field(default_factory=dict)  # by stream: whether it must be covered
    explained: str = ""  # the name in the one question that the model must be asked
    culprit: str = ""  # the commit that its bisection must confirm
    begun_at: float = field(default_factory=time.time)


class _Tape(list):
    """Takes a Rig's place, and keeps what a runner would send."""

    send = list.append

    @property
    def now(self):
        return time.time()


def make_story(seed, number, github):
    return KINDS[number % len(KINDS)](random.Random(f"{seed}/{number}"), number, github)


def bisected_story(seed, number, github, repo):
    """The base branch passes, and is broken some commits later. The page starts a search."""
    rng, name = random.Random(f"{seed}/{number}"), _name(number)
    place = rng.randrange(1, len(HISTORY))
    story = Story(repo, str(number + 1), page=name, culprit=HISTORY[place])
    _attempt(story, rng, 1, {"build": ""}, id=f"{story.run}-good", sha=HISTORY[0])
    _attempt(story, rng, 1, {"build": COMPILE_ERROR.format(name=name)}, sha=HISTORY[-1])
    with github.lock:
        github.pulls.close(github.pulls.open(repo, FIRST_PR + place, sha=_sha(story)), merged=True)
    story.pr, story.comment = FIRST_PR + place, (f"`{story.culprit[:10]}` is the culprit",)
    return story


def run_probes(story, github):
    """Play the runners of the probes that wait. Return the webhooks."""
    with github.lock:
        for run, _, inputs in github.dispatches.started:
            if run["repository"]["full_name"] == story.repo and run["status"] != "completed":
                broken = HISTORY.index(inputs["commit"]) >= HISTORY.index(story.culprit)
                log = job_log(COMPILE_ERROR.format(name=story.page) if broken else "built", int(broken))
                github.actions.run_job(run, inputs["job"], "failure" if broken else "success", log)
                github.actions.end_run(run)
        return [Post(webhook=delivery) for delivery in github.take_deliveries()]


def model_answer(name):
    return changes.ANSWER.replace("hidden_size", name)


def oversized_story(seed, number):
    """One job with more failures than its state has room for. Its last post ends a step that still runs."""
    story, name, tape = _pull(random.Random(f"{seed}/{number}"), number), _name(number), _Tape()
    job = Job(_run(story), f"test {name}")
    for step in range(70):
        tests = (
            f"tests/{name}/test_shard_{step}.py::test_forward_matches_reference[{n}]" for n in range(300)
        )
        failed = "".join(f"FAILED {test} - assert 4 == 3\n" for test in tests)
        summary = f"=== short test summary info ===\n{failed}=== 300 failed in 9.10s ===\n"
        Command(tape, job, step=f"shard {step}").print(summary).exit(1)
        story.posts.append(_post(tape))
        tape.clear()
    last = Command(tape, job, step="upload").print("uploading\n")
    story.posts.append(_post(tape))
    tape.clear()
    last.exit(0)
    finish(tape, job)
    story.posts.append(_post(tape))
    story.results[story.run, 1, job.name] = "failure"
    story.comment = (name, "1 failed")
    return story


def _failing_pull(rng, number, _):
    story, name = _pull(rng, number), _name(number)
    _attempt(story, rng, 1, {f"lint {name}": "", f"test {name}": rng.choice(FAILURES).format(name=name)})
    story.comment = (name, "1 failed", "1 passed")
    return story


def _rerun_pull(rng, number, github):
    story, name = _failing_pull(rng, number, github), _name(number)
    _attempt(story, rng, 2, {f"test {name}": ""})
    story.comment = ("All 2 jobs passed",)
    return story


def _passing_pull(rng, number, _):
    story = _pull(rng, number)
    _attempt(story, rng, 1, {f"test {_name(number)}": ""})
    return story


def _broken_base(rng, number, _):
    """Each has a repository of its own, since pages in one repository would gather into a storm."""
    story = Story(f"example/base-{number}", str(number + 1), page=_name(number))
    _attempt(story, rng, 1, {"build": COMPILE_ERROR.format(name=story.page)})
    return story


def _pull_on_github(rng, number, github):
    """No agent runs here: webhooks announce the job, and the server fetches its log."""
    story, name = _pull(rng, number), _name(number)
    log = job_log(_training(rng, 200).decode() + rng.choice(FAILURES).format(name=name)).encode()
    with github.lock:
        run = github.actions.start_run(story.repo, github.pulls.open(story.repo, story.pr, sha=_sha(story)))
        job = github.actions.run_job(run, f"test {name}", "failure", log)
        github.actions.end_run(run)
        story.posts = [Post(webhook=delivery) for delivery in github.take_deliveries()]
    story.run = str(run["id"])
    lines = _numbered(story.run, 1, short_hash("github", job["id"]), 1, log)
    story.posts[-1] = story.posts[-1]._replace(lines=lines)
    story.results[story.run, 1, job["name"]] = "failure"
    story.comment = (name, "1 failed")
    return story


def _quarantined_pull(rng, number, _):
    """A test fails, and is quarantined. Then it fails with the same error, and with another."""
    story, name, tape = _pull(rng, number), _name(number), _Tape()
    story.entry = f"tests/test_all.py::test_{name}"
    known, other = (pytest_output((f"test_{name}", f"{kind}Error: '{name}'")) for kind in ("Key", "Value"))
    _report_change(story, {"data/chat.py": None})
    _attempt(story, rng, 1, {f"first {name}": known})
    entry = {"test": story.entry, "owner": "reviewer-a", "expires_in": "7d"}
    story.posts.append(Post(call=(ADD_PATH, {"params": {"repo": story.repo}, "json": entry})))
    for job_name, output in (f"same {name}", known), (f"other {name}", other):
        command = Command(tape, job := Job(_run(story), job_name), step="test").print(output)
        command.exit(1)
        stream = replace(command.stream, id=f"r-{command.stream.id}")
        question = codec.encode(CoverAsked(at=tape.now, job=job, stream=stream))
        story.posts += [_post(tape), Post(call=(COVER_PATH, {"content": question}))]
        tape.clear()
        finish(tape, job)
        story.covers[stream.id] = output is known
        story.results[story.run, 1, job_name] = "failure"
    story.posts.append(_post(tape))
    story.comment = (name, "in 3 jobs")
    return story


def _explained_pull(rng, number, _):
    """The model is asked about the first failure. The second is beyond the commit's budget."""
    name = _name(number)
    story = Story(EXPLAINED_REPOS.replace("*", str(number)), str(number + 1), number + 1, explained=name)
    _report_change(story, {"nets/train.py": changes.PATCH.replace("hidden_size", name)})
    _attempt(story, rng, 1, {f"train {name}": changes.FAILURE.replace("hidden_size", name)})
    _attempt(story, rng, 1, {f"build {name}": COMPILE_ERROR.format(name=name)})
    story.comment = ("in 2 jobs", "a key that the configuration lacks")
    return story


KINDS = (
    *(_failing_pull, _broken_base, _quarantined_pull, _explained_pull),
    *(_pull_on_github, _rerun_pull, _passing_pull),
)


def _report_change(story, patches):
    """Through the API, so that the files are known before any job ends, whatever ails GitHub."""
    change = {"type": "pull_request", "at": datetime.now(UTC).isoformat(), "state": "open"}
    change |= {"author": "author-a", "head": _sha(story), "base": "main"}
    change |= {"paths": list(patches), "patches": patches}
    report = {"repo": story.repo, "pr": story.pr, "events": [change]}
    story.posts.append(Post(call=("/api/v1/pull-requests", {"json": report})))


def _run(story, attempt=1):
    branch = "feature" if story.pr else "main"
    return Run(Repo(story.repo), story.run, attempt, "CI", _sha(story), branch, pr=story.pr)


def _pull(rng, number):
    return Story(f"example/models-{rng.randrange(SHARED_REPOS)}", str(number + 1), pr=number + 1)


def _attempt(story, rng, attempt, failures, **of_run):
    """Run jobs side by side. One whose failure is empty passes."""
    run = replace(_run(story, attempt), **of_run)
    tapes = [_job(rng, Job(run, name), failure) for name, failure in failures.items()]
    events = [event for side_by_side in zip_longest(*tapes) for event in side_by_side if event]
    while events:
        count = rng.randint(1, 4)
        story.posts.append(_post(events[:count]))
        del events[:count]
    for name, failure in failures.items():
        story.results[run.id, attempt, name] = "failure" if failure else "success"


def _job(rng, job, failure):
    """Chunks are cut anywhere, also inside the error."""
    text = _training(rng, rng.randint(50, 400)) + b"".join(AWKWARD_LINES) + failure.encode()
    lines = [line + b"\n" for line in text.split(b"\n")[:-1]]
    cuts = sorted({0, *rng.sample(range(len(lines)), 3), len(lines) - rng.randint(1, 3), len(lines)})
    tape = _Tape()
    command = Command(tape, job)
    for first, end in pairwise(cuts):
        data = b"".join(lines[first:end])
        tape.send(command.event(LogChunk, offset=command.size, line=first + 1, data=data))
        command.lines, command.size = end, command.size + len(data)
    command.exit(1 if failure else 0)
    return tape


def _post(events):
    lines = ()
    for chunk in (event for event in events if isinstance(event, LogChunk)):
        # The API keeps runners' streams apart from the CI's with this prefix.
        run, stream = chunk.job.run, f"r-{chunk.stream.id}"
        lines += _numbered(run.id, run.attempt, stream, chunk.line, chunk.data)
    return Post(events=tuple(events), lines=lines)


def _numbered(run, attempt, stream, first, data):
    return tuple(((run, attempt, stream, n), text) for n, text in enumerate(data.split(b"\n")[:-1], first))


def _training(rng, count):
    return "".join(
        f"[INFO] shard {n} of {count}: {rng.randrange(10**6)} rows\n" for n in range(count)
    ).encode()


def _sha(story):
    return short_hash(story.repo, story.pr, length=40)


def _name(number):
    """In letters, since signatures leave numbers out and equal ones would tie the stories together."""
    return "op_" + "".join("ghjkmnpqrs"[int(digit)] for digit in f"{number:05}")
