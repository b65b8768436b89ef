"""What the quarantine's tests share."""

import time
from contextlib import closing, contextmanager
from itertools import count

from msgspec.structs import replace

from firstfault.core.events.covers import CommandQuarantined, CoverAsked
from firstfault.core.events.pull_requests import PullRequestChanged
from firstfault.core.events.quarantine import QuarantineRequested
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Job, Run
from firstfault.core.quarantine import COVERS, KNOWN_ERRORS, Entry, KnownError, KnownErrors, cover_key
from firstfault.core.settings.root import parse_settings
from firstfault.core.times import DAY
from firstfault.server.api.quarantine import quarantine_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.quarantine import Quarantine, row_key
from firstfault.streams.topology import report_stage
from firstfault.transport.embedded.host import EmbeddedHost
from tests.support.blame import commit
from tests.support.commands import eventually
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.http import serving
from tests.support.runners import REPO, Command, pipeline_rig
from tests.support.tool_outputs import pytest_output

TEST = "tests/test_all.py::test_accuracy"
AUTOMATIC = '[quarantine]\nautomatic = true\nowner = "reviewer-a"\n'
FLAKE = ("test_accuracy", "assert 0.8991 > 0.9")


def known(text, **fields):
    return KnownError(error=text, text=text, job_id=text, history_key="unit", at=time.time(), **fields)


def request(now, by="admin-a", **fields):
    entry = Entry(
        **{"test": TEST, "source": "person", "owner": "reviewer-a", "expires_at": now + 7 * DAY} | fields
    )
    return QuarantineRequested(at=now, repo=REPO, request=f"{now} {fields}", entry=entry, by=by)


@contextmanager
def quarantine_api(folder, toml=""):
    """Yield its address, and a function that sets the errors which a test is known to have failed with."""
    settings = parse_settings(toml + TOKEN_SETTINGS, "firstfault.toml")

    def set_errors(test, *errors):
        key, row = row_key(REPO, key_of_test(test)), KnownErrors(test, errors)
        host.publish([KNOWN_ERRORS.update(key, row, version=time.time_ns(), at=time.time())])
        eventually(lambda: KNOWN_ERRORS.get(host.tables, key) == row, "the errors")

    with closing(EmbeddedHost(folder / "events")) as host:
        host.start([report_stage(settings)])
        with serving(web_app(quarantine_routes(host, Access(settings.server, TOKENS), settings))) as url:
            yield url, set_errors


class Team:
    """Plays a repository's runners, and the route that they ask, towards diagnosis and the report stage."""

    def __init__(self, toml=AUTOMATIC):
        self.rig, self._numbers = pipeline_rig(toml), count(1)
        self.quarantine = Quarantine(REPO, parse_settings(toml, "").blame.known_flakes, self.rig.tables)

    def job(self, pr=None, paths=("src/feature.py",), **fields):
        """Of a new push to a pull request, or else to the default branch."""
        number = next(self._numbers)
        self.rig.wait(60)
        where = (
            {"branch": "topic", "trigger": "pull_request"} if pr else {"branch": "main", "trigger": "push"}
        )
        run = Run(REPO, str(number), pr=pr, **{"sha": commit(pr, number), **where, **fields})
        if pr:
            about = {"state": "open", "author": f"author-{pr}", "head": commit(pr, number), "base": "main"}
            self.rig.send(PullRequestChanged(at=self.rig.now, repo=REPO, pr=pr, paths=paths, **about))
        return Job(run, "unit", id=f"{number}01")

    def run(self, job, *failures):
        Command(self.rig, job).print(pytest_output(*failures)).exit(1 if failures else 0)

    def flake(self, failure=FLAKE, **fields):
        self.run(job := self.job(**fields), failure)
        self.run(replace(job, run=replace(job.run, attempt=2), id=f"{job.run.id}02"))

    def ask(self, job, output=None, status=1, step="unit"):
        command = Command(self.rig, job, step).print(output or pytest_output(FLAKE))
        command.exit(status)
        return self.answer(command)

    def answer(self, command):
        self.rig.send(command.event(CoverAsked))
        cover = COVERS.get(self.rig.tables, cover_key(command.job.run, command.stream.id))
        if cover.covered:
            self.rig.send(command.event(CommandQuarantined, trusted=True))
        return cover

    def entry(self, test=TEST):
        return self.quarantine.entry(key_of_test(test), self.rig.now)

    def verdict(self, job):
        return max((v for v in self.rig.all(Verdict) if v.job.id == job.id), key=lambda v: v.version)


def team_with_an_entry(toml=AUTOMATIC, failure=FLAKE):
    team = Team(toml)
    team.flake(failure)
    team.flake(failure)
    assert team.entry().status == "active"
    return team
