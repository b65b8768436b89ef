"""The processors behind baselines and the gate, each after those that hand it messages."""

from typing import Any

from firstfault.core.processing import Processor
from firstfault.core.settings.gate import gates_by_repo
from firstfault.core.settings.root import Settings
from firstfault.streams.baselines.receipts import Receipts
from firstfault.streams.baselines.recordings import Recordings
from firstfault.streams.baselines.versions import Baselines
from firstfault.streams.gate.gates import Gates
from firstfault.streams.gate.rotation import Rotation
from firstfault.streams.gate.watch import BaselineWatch
from firstfault.streams.gate.witness import Witness


def gate_processors(settings: Settings) -> list[Processor[Any]]:
    """They go before the comment's processor."""
    policies = gates_by_repo(settings.gates)
    return [
        Recordings(policies, settings.precision),
        Baselines(),
        Receipts(),
        BaselineWatch(policies),
        Witness(policies),
        Gates(policies, settings.precision),
        Rotation(),
    ]
