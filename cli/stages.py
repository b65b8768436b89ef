"""Which processors make up each stage. `analyze` and both kinds of host run these same stages."""

from collections.abc import Callable

from firstfault.core.events.base import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.root import Settings
from firstfault.streams.jobs.jobs import Jobs
from firstfault.streams.jobs.roster import Rosters
from firstfault.streams.jobs.streams import Streams
from firstfault.streams.passing import Passes
from firstfault.streams.report.movers import BranchLosses
from firstfault.streams.report.pull_requests import PullRequests
from firstfault.streams.rules.ruleset import RuleSet


def diagnose_stage(settings: Settings, rules: Callable[[], RuleSet]) -> Stage:
    return Stage(
        "diagnose", Topic.JOBS, [Streams(rules, settings.precision), Rosters(), Jobs(settings.diagnosis)]
    )


def report_stage(settings: Settings) -> Stage:
    return Stage("report", Topic.RESULTS, [Passes(), BranchLosses(), PullRequests(settings)])
