"""From an incident to the culprit's comment, through the local GitHub, on an injected clock."""

from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from firstfault.core.baselines import pack_losses
from firstfault.core.events.baselines import BaselineProposed
from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.events.verdicts import JobPassed
from firstfault.core.identity import Repo
from firstfault.core.incidents import INCIDENTS
from firstfault.core.kpis import KPI_LEVELS
from firstfault.core.losses import Series
from firstfault.streams.incidents.bisection.processor import LOOK_EVERY
from tests.support.bisection import BISECT, COMMITS, CULPRIT, FIRST_PR, LOSSES, WORKFLOW, Nightly, training
from tests.support.gates import policy
from tests.support.github_sources import REPO, Source
from tests.support.programs import PATH, ROOT, program, succeeds
from tests.support.runners import TRACEBACK


class Night:
    def __init__(self, source, nightly, history=(0, 20)):
        self.source, self.nightly = source, nightly
        self.set_baseline(LOSSES)
        for number in history:
            source.later(3600)
            nightly.run(number)
            source.hear()
        source.later(120)

    @property
    def incident(self):
        ((_, incident),) = INCIDENTS.scan(self.source.tables)
        return incident

    def set_baseline(self, values):
        where = {"repo": Repo(REPO), "branch": "main", "case": "Train", "hardware": "sft", "by": "admin-a"}
        losses = pack_losses(Series(steps=(1, 2, 3, 4, 5, 6), values=values))
        now = self.source.now
        self.source.send(BaselineProposed(at=now, request=f"{now}", action="import", losses=losses, **where))

    def order(self, verb="bisect", settle=True):
        about = {"repo": Repo(REPO), "incident": self.incident.id, "request": verb}
        self.source.send(IncidentCommanded(at=self.source.now, verb=verb, by="oncall-a", **about))
        if settle:
            self.source.settle()

    def finish(self, webhooks=True):
        for _ in range(200):
            if self.incident.bisection.is_over:
                return self.incident.bisection
            if self.nightly.run_probes() and webhooks:
                self.source.hear(self.source.github.take_deliveries()[::-1] * 2)
            else:
                self.source.later(LOOK_EVERY)
        raise AssertionError("the search never ended")

    def assert_found(self, **how):
        bisection, ids = self.finish(**how), self.nightly.probe_ids()
        assert (bisection.answer.ending, bisection.answer.culprit) == ("confirmed", COMMITS[CULPRIT])
        assert bisection.pr == FIRST_PR + CULPRIT
        assert len(ids) == len(set(ids))
        return bisection


@pytest.fixture
def night(github):
    with ExitStack() as stack:
        github.creation_limits = {}

        def begin(toml="", *bad, **history):
            source = stack.enter_context(Source(github, BISECT + toml, incidents=True).listening())
            return Night(source, Nightly(github, *bad), **history)

        yield begin


@pytest.mark.parametrize("gate", ["", policy()], ids=["ungated", "gated"])
def test_a_drift_is_traced_to_its_pull_request_and_the_probes_count_for_nothing_else(night, gate):
    night = night(gate)
    source = night.source

    def all_else():
        levels = list(KPI_LEVELS.scan(source.tables))
        return source.verdicts(), source.all(JobPassed), levels, night.incident.problem, night.incident.owner

    before = all_else()
    assert night.nightly.probe_ids() == []
    night.order()
    bisection = night.assert_found()
    assert all_else() == before
    assert bisection.probes == len(night.nightly.probe_ids()) <= 20
    assert [one.sha for one in bisection.answer.evidence if one.skipped] == [COMMITS[10]]
    assert night.incident.status == "open"
    assert "first differ at step 4" in (entry := night.incident.history[-1]).text
    assert (
        f"#{FIRST_PR + CULPRIT}" in entry.text
        and f"{COMMITS[CULPRIT - 1][:10]}: showed it in 0" in entry.text
    )
    body = source.comment(FIRST_PR + CULPRIT)["body"]
    assert "This change caused the trouble in `sft` on `main`" in body
    assert f"| `{COMMITS[CULPRIT][:10]}` | [showed it in" in body


def test_a_failure_is_searched_unasked_once_it_pages_and_only_once(night):
    night = night("automatic_per_day = 2\n", TRACEBACK, 1)
    night.source.later(3600)
    assert "KeyError" in night.assert_found().answer.difference.fault.text
    probes = night.nightly.probe_ids()
    night.order("ack")
    night.source.later(2 * 86400)
    assert night.nightly.probe_ids() == probes


def test_a_slowdown_is_searched_in_its_own_kpi(night):
    night = night("", training(speed=70), history=[0] * 10 + [20] * 4)
    night.order()
    assert night.assert_found().answer.difference.kpi == "train_speed"


@pytest.mark.parametrize("started", [True, False])
@pytest.mark.parametrize("fault", ["time_out", "fail"])
def test_a_dispatch_with_no_clear_answer_is_never_repeated(night, github, fault, started):
    night = night()
    getattr(github, fault)(method="POST", path="/dispatches", after_write=started)
    night.order()
    night.source.later(LOOK_EVERY)
    night.source.later(LOOK_EVERY)
    assert len(night.nightly.probe_ids()) == 1
    assert night.assert_found().probes == len(github.dispatches.started) + (not started)


def test_a_crash_after_the_dispatch_and_before_its_record_repeats_nothing(night, github):
    night = night()
    night.order(settle=False)
    source = night.source
    source._courier._carry(source.due.popleft())  # the range
    (attempt,) = source.due
    source._courier._answer(attempt)
    source.restart()
    source.later(10)
    assert len(night.nightly.probe_ids()) == 1
    assert night.assert_found().probes == len(github.dispatches.started)


def test_it_needs_no_webhook(night):
    night = night()
    night.order()
    night.assert_found(webhooks=False)


def test_a_spent_budget_tells_no_pull_request(night, github):
    night = night("max_probes = 6\n")
    night.order()
    assert night.finish().answer.ending == "unconfirmed"
    assert (len(night.nightly.probe_ids()), github.comments(REPO, FIRST_PR + CULPRIT)) == (6, [])


def without_run_name(night, github):
    github.dispatches.add_workflow("probe.yml", WORKFLOW.replace("\nrun-name:", "\n#"))


def under_another_name(night, github):
    github.dispatches.add_workflow(
        "probe.yml", WORKFLOW.replace("\nname: firstfault probe", "\nname: Nightly")
    )


def with_the_commit_on_no_branch(night, github):
    github.dispatches.branches["main"] = COMMITS[5]


def without_permission(night, github):
    github.withheld.add("actions")


def in_shadow_mode(night, github):
    night.source.restart(replace(night.source.settings.github, shadow=True))


@pytest.mark.parametrize(
    ("spoil", "reason", "runs"),
    [
        (without_run_name, "`run-name`", 3),
        (under_another_name, "needs `name: firstfault probe`", 0),
        (with_the_commit_on_no_branch, "not on the branch", 0),
        (without_permission, "403", 0),
        (in_shadow_mode, "github.shadow is on", 0),
    ],
)
def test_a_search_that_cannot_work_says_why(night, github, spoil, reason, runs):
    night = night()
    spoil(night, github)
    verdicts = night.source.verdicts()
    night.order()
    assert reason in night.finish().stopped
    assert (len(github.dispatches.started), night.source.verdicts()) == (runs, verdicts)


def test_resolving_the_incident_stops_its_search(night):
    night = night()
    night.order()
    night.order("resolve")
    night.nightly.run_probes()
    night.source.hear()
    assert (night.finish().stopped, len(night.nightly.probe_ids())) == ("the incident was closed", 1)


def test_a_new_baseline_stops_the_search(night):
    night = night()
    night.order()
    night.nightly.run_probes()
    night.source.hear()
    night.set_baseline(tuple(loss + 1 for loss in LOSSES))
    assert night.finish().stopped == "the baseline changed meanwhile"


def test_the_workflow_passes_actionlint():
    succeeds(program("actionlint"), ROOT / "deploy/github/probe.yml", env={"PATH": PATH})
