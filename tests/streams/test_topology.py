from dataclasses import replace
from typing import get_args

import pytest

from firstfault.core.events.effects import Attempt
from firstfault.core.events.pull_requests import GateOverridden
from firstfault.core.events.system import Tick
from firstfault.core.messages import Event, Topic
from firstfault.core.settings.root import Settings
from firstfault.sinks.clickhouse.writer import MAPPERS
from firstfault.streams import topology
from firstfault.streams.diagnose.rules.ruleset import RuleSet
from tests.upgrades.formats import event_types

STAGES = {
    stage.role: stage
    for stage in (
        topology.diagnose_stage(Settings(), RuleSet),
        topology.report_stage(Settings()),
        topology.incident_stage(Settings()),
        topology.notify_stage(Settings(), None),
    )
}
DISPATCHED = {"notify": Attempt}


def misroutings(stage):
    for at, processor in enumerate(stage.processors):
        earlier, later = stage.processors[:at], stage.processors[at + 1 :]
        for kind in get_args(processor.takes) or [processor.takes]:
            if issubclass(kind, Event):
                if kind.topic is not stage.topic:
                    yield f"{processor.name} takes {kind.__name__} from another topic"
            elif not any(kind in other.emits for other in earlier):
                yield f"{processor.name} takes {kind.__name__}, which none before it emits"
        for kind in processor.emits:
            if issubclass(kind, Event) or kind is DISPATCHED.get(stage.role):
                continue
            if not any(issubclass(kind, other.takes) for other in later):
                yield f"{processor.name} emits {kind.__name__}, which none after it takes"
            for other in earlier:
                if issubclass(kind, other.takes):
                    yield f"{processor.name} emits {kind.__name__} too late for {other.name}"


@pytest.mark.parametrize("role", STAGES)
def test_every_message_reaches_the_processors_that_take_it(role):
    assert list(misroutings(STAGES[role])) == []


def test_a_wrong_order_is_noticed():
    *streams, junit, matching, jobs = STAGES["diagnose"].processors
    wrong = replace(STAGES["diagnose"], processors=[*streams, matching, junit, jobs])
    assert f"{junit.name} emits StreamRead too late for {matching.name}" in misroutings(wrong)


def test_a_message_that_nothing_takes_is_noticed():
    short = replace(STAGES["diagnose"], processors=STAGES["diagnose"].processors[:-1])
    assert list(misroutings(short)) == ["roster emits ForJob, which none after it takes"]


def test_every_event_is_taken_or_stored():
    taken = tuple(processor.takes for stage in STAGES.values() for processor in stage.processors)
    events = [kind for kind in event_types().values() if kind is not Tick]
    flowing = [kind for kind in events if kind.topic not in (Topic.TABLES, Topic.DEAD_LETTERS)]
    unread = [kind for kind in flowing if not issubclass(kind, taken) and kind not in MAPPERS]
    assert unread == [GateOverridden]  # an audit record, for whoever reads the event log


def test_each_processor_has_a_stored_name_of_its_own():
    names = [processor.name for stage in STAGES.values() for processor in stage.processors]
    assert len(names) == len(set(names))
