"""No input outgrows a key, or makes an event that the log would refuse.

Each flood repeats one kind of input, with long random names, at the same run, job or pull request.
A new processor that no flood reaches fails the last test. `FULL_LIMITS=1` makes the floods 8 times as long.
"""

import os
import random
from functools import cache

import pytest
from msgspec.structs import replace

from firstfault.core.baselines import pack_losses
from firstfault.core.bisection import Commit
from firstfault.core.bounds import size_of
from firstfault.core.events.baselines import BaselineProposed
from firstfault.core.events.bisection import BisectionReply, ProbeDiagnosed
from firstfault.core.events.covers import CoverAsked
from firstfault.core.events.github import RunEnded
from firstfault.core.events.incidents import IncidentChanged
from firstfault.core.events.jobs import CommandFinished, CommandStarted, JobReported, LogChunk, StreamEnded
from firstfault.core.events.losses import MAX_POINTS, LossPoints
from firstfault.core.events.pull_requests import PullRequestCommented, PullRequestReviewed, TeamsRead
from firstfault.core.events.quarantine import QuarantineRequested
from firstfault.core.events.test_results import JUnitFailure, JUnitSummary
from firstfault.core.events.verdicts import StreamSummary, Verdict
from firstfault.core.findings import MAX_TEXT, Words
from firstfault.core.identity import Step, Stream, short_hash
from firstfault.core.incidents import HistoryEntry, Incident, Problem
from firstfault.core.losses import LossCheck, Series
from firstfault.core.processing import MAX_STATE_BYTES, Stage
from firstfault.core.quarantine import Entry
from firstfault.core.settings.root import parse_settings
from firstfault.server.api.event_checks import MAX_NAME
from firstfault.streams import topology
from firstfault.streams.diagnose.rules.ruleset import builtin_rules
from tests.support.blame import fault
from tests.support.rig import Checked, Rig
from tests.support.tool_outputs import pytest_output
from tests.upgrades import story
from tests.upgrades.formats import state_types
from tests.upgrades.story import END, REPO, job_of

LENGTH = 8 if os.environ.get("FULL_LIMITS") else 1
JOB, ON_MAIN = job_of(1, "sft"), job_of(2, "sft", pr=False)
ABOUT = {"at": END, "repo": REPO, "pr": 1}
TEAMS = ["@example/kernels", "@example/training"]
SETTINGS = story.SETTINGS.replace('members = ["reviewer-a"]', f"members = {['reviewer-a', *TEAMS]}")


class Chance(random.Random):
    def name(self, length=MAX_NAME):
        """Three bytes a character, which neither compress nor pass for a number or a secret."""
        return "".join(map(chr, self.choices(range(0x4E00, 0x9000), k=length)))

    def names(self, count, length=MAX_NAME):
        return tuple(self.name(length) for _ in range(count))

    def finding(self, **fields):
        text, words = self.name(MAX_TEXT), Words(*self.names(2, 200))
        found = fault(f"{self.random()}", text=text, step=self.name(100), certain=True, **fields)
        return replace(found, cause=words, advice=words, excerpt=self.names(2, 500))

    def check(self):
        return LossCheck(case=self.name(200), hardware=self.name(200), verdict="diverged", digest="d")

    def verdict(self, job, n, **fields):
        log = StreamSummary(id="log", kind="finished", trusted=True)
        return Verdict(
            at=END + n,
            started_at=END + n,
            repo=REPO,
            job_key=f"{n}",
            version=1000,
            **{"job": job, "result": "failure", "settled": True, "ci_reported": True, "streams": (log,)}
            | fields,
        )


def command(stream, text, exit_code=1):
    about, data = {"at": END, "job": JOB, "stream": stream}, text.encode()
    yield CommandStarted(**about)
    yield LogChunk(**about, offset=0, line=1, data=data)
    yield StreamEnded(**about, lines=text.count("\n"), size=len(data))
    yield CommandFinished(**about, exit_code=exit_code)


def failing_steps(chance):
    for n in range(20 * LENGTH):
        tests = "".join(
            f"FAILED t.py::test_a[{name}] - ValueError: {name}\n" for name in chance.names(30, 150)
        )
        yield from command(Stream(f"{n}", "console", chance.name(4000), chance.name()), tests)


def commands_that_never_end(chance):
    for _ in range(90 * LENGTH):
        yield CommandStarted(at=END, job=JOB, stream=Stream(chance.name(), "console", step=chance.name()))


def accounts_of_one_job(chance):
    for _ in range(10 * LENGTH):
        steps = tuple(Step(name, "failure") for name in chance.names(30))
        yield JobReported(
            at=END, job=JOB, result="failure", steps=steps, streams=chance.names(30), unread=chance.names(30)
        )


def reports_of_one_job(chance):
    for n in range(8 * LENGTH):
        tests = chance.names(80, 400)
        failures = tuple(
            JUnitFailure(test=test, source=chance.name(), line=1, lines=(1, 1), text=test)
            for test in tests[:2]
        )
        about = {"at": END, "job": JOB, "stream": Stream(f"{n}", "rank"), "result": "failure", "tests": 80}
        yield JUnitSummary(**about, failed=tests, retried=chance.names(30, 400), failures=failures)


def one_log_of_everything(chance):
    stream, line = Stream("log", "finished", steps=tuple(map(Step, chance.names(60)))), 1
    about = {"at": END, "job": JOB, "stream": stream, "trusted": True}
    for n in range(20 * LENGTH):
        name = chance.name(300)
        lines = [f"##[group]Run {name}", "##[endgroup]", f"ValueError: {name}", f"kpis\tspeed{n}\t1"]
        lines += [f"loss: {chance.random()}, global_step: {step}" for step in range(50)]
        lines += [f"--- FAIL: Test{n}_{test} (0s)" for test in range(3200)]
        lines += [f"Saving checkpoint to /{name}", "##[error]Process completed with exit code 1."]
        data = "".join(f"2024-03-06T12:00:00.0000000Z {text}\n" for text in lines).encode()
        yield LogChunk(**about, offset=0, line=line, data=data)
        line += len(lines)
    yield StreamEnded(**about, lines=line - 1, size=0)


def passing_runs(chance):
    yield story.pull_request(1, "open", END)
    yield from story.finished(JOB, "loss: 2.512345, global_step: 1\n", END, "success")
    for n in range(8 * LENGTH):
        text = "".join(f"ERROR: {name}\nkpis\t{name}\t{n}\n" for name in chance.names(20, 40))
        text += f"loss: 2.5, global_step: 1\nkpis\ttrain_speed\t{100 if n < 6 else 50}\n"
        yield from story.finished(job_of(100 + n, "sft", pr=False), text, END + n, "success")


def legs_of_one_name(chance):
    for n in range(8 * LENGTH):
        findings, checks = (
            tuple(chance.finding() for _ in range(30)),
            tuple(chance.check() for _ in range(60)),
        )
        yield chance.verdict(
            JOB, n, findings=findings, loss_checks=checks, failed_tests=chance.names(100, 400)
        )


def jobs_of_one_run(chance):
    for n in range(50 * LENGTH):
        job = replace(JOB, name=chance.name(), id=chance.name(), url=chance.name(4000))
        yield chance.verdict(job, n, findings=(chance.finding(),), loss_checks=(chance.check(),))
    yield RunEnded(at=END, repo=REPO, run=JOB.run, result="failure", jobs=chance.names(60))


def ids_of_one_run(chance):
    for n in range(260 * LENGTH):
        yield chance.verdict(replace(JOB, name=f"{n}", id=chance.name()), n, result="success")


def runs_of_one_job(chance, job=JOB):
    error = chance.finding(category="gpu_fault", transient=True)
    for n in range(20 * LENGTH):
        names = dict(zip(("id", "sha", "base_branch", "url"), chance.names(4), strict=True))
        own = replace(job, run=replace(job.run, **names), runner=chance.choice([job.runner, chance.name()]))
        yield chance.verdict(own, n, findings=(error, chance.finding(category="compile_error")))


def runs_of_the_default_branch(chance):
    return runs_of_one_job(chance, ON_MAIN)


def pushes(chance):
    yield from story.finished(JOB, "loss: 2.5, global_step: 1\n", END, "success")
    for n in range(4 * LENGTH):
        change = story.pull_request(1, "merged" if n == 3 else "open", END + n)
        yield replace(change, head=story.sha(n), author=chance.name(), paths=chance.names(160))


def diffs_to_explain(chance):
    for n in range(2 * LENGTH):
        change = replace(story.pull_request(1, "open", END + n), head=story.sha(n))
        patches = [
            (chance.name(200), "@@ -1 +1 @@\n+" + "\n+".join(chance.names(9, 200))) for _ in range(140)
        ]
        job = replace(JOB, run=replace(JOB.run, id=f"{n}", sha=change.head))
        yield from (
            story.diff_of(change, patches),
            change,
            chance.verdict(job, n, findings=(chance.finding(),)),
        )


def comments_and_reviews(chance):
    yield story.pull_request(1, "open", END)
    yield from story.finished(JOB, "loss: 2.5, global_step: 1\n", END, "success")
    for n in range(30 * LENGTH):
        author = chance.choice(["reviewer-a", chance.name()])
        commands = tuple(
            f"{chance.choice(['wrong', 'accept', 'override'])} {n}" for n in chance.names(50, 290)
        )
        yield PullRequestCommented(**ABOUT, id=f"{n}", author=author, commands=commands, insider=True)
        yield PullRequestReviewed(**ABOUT, id=f"{n}", reviewer=author, state="approved", sha=story.sha(1))


def reviews_by_teams_and_outsiders(chance):
    yield story.pull_request(1, "open", END)
    for n in range(3 * LENGTH):
        members = {team: chance.names(1_000, 13) for team in TEAMS}  # as long as logins get
        yield TeamsRead(**ABOUT, members=members)
        for login in (*members[TEAMS[0]][:20], *chance.names(20, 13)):
            yield PullRequestReviewed(**ABOUT, id=f"{n}", reviewer=login, state="approved", sha=story.sha(1))


def cases_that_need_approval(chance):
    for n in range(6 * LENGTH):
        change = replace(story.pull_request(1, "open", END + n), head=story.sha(n))
        checks = tuple(chance.check() for _ in range(30))
        yield change
        yield chance.verdict(
            replace(JOB, run=replace(JOB.run, sha=change.head)), n, loss_checks=checks, result="success"
        )
        yield chance.verdict(ON_MAIN, n + 1000, loss_checks=checks)
    yield replace(change, state="merged")


def steps_of_one_training(chance):
    about = {"at": END, "repo": REPO, "job": JOB, "stream": "log", "stream_kind": "finished", "trusted": True}
    for n in range(12 * LENGTH):
        steps = tuple(range(n * MAX_POINTS, (n + 1) * MAX_POINTS))
        values, unknown = tuple(chance.random() for _ in steps), (None,) * len(steps)
        yield LossPoints(
            **about,
            case="sft",
            hardware="A100",
            steps=steps,
            values=values,
            lines=steps,
            baseline_values=unknown,
        )


def versions_of_a_baseline(chance):
    for n in range(6 * LENGTH):
        losses = pack_losses(
            Series(steps=tuple(range(20_000)), values=tuple(chance.random() for _ in range(20_000)))
        )
        where = {"repo": REPO, "branch": "main", "case": "sft", "hardware": "A100"}
        yield BaselineProposed(
            **where, at=END + n, request=f"{n}", action="import", by="admin-a", losses=losses
        )


def changes_to_the_quarantine(chance):
    test, owner = chance.name(400), chance.name(100)
    for n in range(60 * LENGTH):
        errors = tuple(replace(story.known_error(END), text=text) for text in chance.names(60, 200))
        entry = Entry(test=test, source="person", owner=owner, expires_at=END + 7200, errors=errors)
        yield QuarantineRequested(
            at=END, repo=REPO, request=f"{n}", entry=entry, by=owner, reason=chance.name(500)
        )


def errors_of_one_test(chance):
    for n in range(15 * LENGTH):
        job, stream = job_of(100 + n, "unit", pr=n % 2), Stream("r-console", "console")
        text = pytest_output(("test_a", f"ValueError: {chance.name(400)}"))
        yield from (replace(event, job=job) for event in command(stream, text))
        yield CoverAsked(at=END, job=job, stream=stream)
        yield JobReported(at=END, job=job, result="failure")


def trainings_that_diverge(chance):
    losses = pack_losses(Series(steps=tuple(range(1, 100)), values=(2.5,) * 99))
    where = {"repo": REPO, "branch": "main", "case": "sft", "hardware": "A100"}
    yield BaselineProposed(**where, at=END, request="sft", action="import", losses=losses)
    yield from [story.pull_request(1, "open", END)] * 300  # until the baseline can be read
    data = "".join(f"loss: 9.5, global_step: {step}\n" for step in range(1, 13)).encode()
    for _ in range(15 * LENGTH):
        stream = Stream(chance.name(), "console", case="sft")
        about = {"at": END, "job": job_of(1, chance.name()), "stream": stream}
        yield from (CommandStarted(**about), LogChunk(**about, offset=0, line=1, data=data))


def versions_of_everything(chance):
    for n in range(4):
        packages = "".join(
            f" + p{chance.randrange(10**40)}=={chance.randrange(10**40)}\n" for _ in range(2_000)
        )
        yield from story.finished(job_of(100 + n, "unit", pr=False), packages, END + n, "success")


def searches_for_culprits(chance):
    ends = {"last_good": story.sha(0), "first_bad": story.sha(1000), "branch": chance.name(100)}
    problem = Problem(kind="base", category="", title=Words("", ""), jobs=(chance.name(100),), **ends)
    for n in range(30 * LENGTH):
        asked = [HistoryEntry(number=2, at=END, action="bisect", status="open", request=f"{n}")]
        incident = Incident(
            id=f"{n}", repo=REPO, status="open", opened_at=END, problem=problem, history=asked
        )
        yield IncidentChanged(at=END, repo=REPO, version=1, incident=incident)
    search = short_hash(REPO.key, "0", length=12)
    commits = tuple(Commit(story.sha(n + 1), (story.sha(n), story.sha(-n - 1))) for n in range(1000))
    yield BisectionReply(at=END, repo=REPO, id=search, good=story.sha(0), commits=commits)
    for n in range(1, 9):
        job = replace(ON_MAIN, run=replace(ON_MAIN.run, probe=f"{search}-{n}"), url=chance.name(4000))
        verdict = chance.verdict(job, n, ci_ended=True, findings=tuple(chance.finding() for _ in range(30)))
        yield ProbeDiagnosed(at=END, repo=REPO, verdict=verdict)
        yield RunEnded(at=END, repo=REPO, run=job.run, result="failure", jobs=(job.id,))


FLOODS = [
    searches_for_culprits,
    versions_of_everything,
    trainings_that_diverge,
    errors_of_one_test,
    changes_to_the_quarantine,
    *(failing_steps, commands_that_never_end, accounts_of_one_job, reports_of_one_job, one_log_of_everything),
    *(passing_runs, legs_of_one_name, jobs_of_one_run, runs_of_one_job, runs_of_the_default_branch),
    *(ids_of_one_run, pushes, comments_and_reviews, cases_that_need_approval, versions_of_a_baseline),
    steps_of_one_training,
    diffs_to_explain,
    reviews_by_teams_and_outsiders,
]


class Watched(Checked):
    """Measures a state after every message, as the engine sees only what is left at the end of a batch."""

    def __init__(self, processor, peaks, place):
        super().__init__(processor)
        self._peaks, self._place = peaks, place

    def check(self, outcome):
        self._peaks[self._place] = max(self._peaks.get(self._place, 0), size_of(outcome.state))
        return outcome


@cache
def largest_states(flood):
    settings, peaks = replace(parse_settings(SETTINGS, "firstfault.toml"), model=story.MODEL), {}
    every = [
        topology.diagnose_stage(settings, builtin_rules),
        topology.report_stage(settings),
        topology.incident_stage(settings),
        topology.notify_stage(settings, None),
    ]
    assert len(every) == sum(name.endswith("_stage") for name in vars(topology))
    watched = [
        Stage(s.role, s.topic, [Watched(p, peaks, f"{s.role}.{s.topic}/{p.name}") for p in s.processors])
        for s in every
    ]
    rig = Rig(*watched, now=END)
    rig.in_batches(flood(Chance(flood.__name__)))
    for seconds in (120, 3600, 86400):
        rig.outage(seconds)
        rig.wait(seconds)
    return peaks


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_outgrows_no_state(flood):
    assert {place: size for place, size in largest_states(flood).items() if size > MAX_STATE_BYTES} == {}


def test_the_floods_reach_every_processor():
    assert set(state_types()) - set().union(*map(largest_states, FLOODS)) == set()
