"""What the reader needs to know about the stream that it reads."""

from dataclasses import dataclass

from firstfault.core.events.base import Origin
from firstfault.core.identity import Job, Stream
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.tables import Facts


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    job: Job
    stream: Stream
    settings: PrecisionSettings
    facts: Facts
    at: float = 0.0
    origin: Origin = "live"
    trusted: bool = False
