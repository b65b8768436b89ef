"""Diagnoses a probe's output as it is printed."""

import math
import os
import time
from statistics import fmean

from msgspec.structs import replace

from firstfault.cli.inputs.logs import LOCAL_RUN
from firstfault.core.bisection import Place, Probe, ProbeFault
from firstfault.core.events.jobs import CommandFinished, CommandStarted, JobFinished
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Job, Stream
from firstfault.core.messages import Event
from firstfault.core.processing import Stage
from firstfault.core.text.redaction import Redactor, secret_values
from firstfault.producers.chunking import Chunker
from firstfault.streams.diagnose.jobs.kpis import JOB_DURATION
from firstfault.streams.incidents.bisection.drifts import DriftFinder
from firstfault.streams.incidents.bisection.probes import probe_of
from firstfault.transport.memory import InlineHost

FINAL_LOSS = "final_loss"  # a KPI, for losses that differ from run to run
JOB = Job(LOCAL_RUN, "bisect")
_CONSOLE = Stream("console", "console")


class ProbeReader:
    def __init__(self, stage: Stage, finder: DriftFinder, until: Place | None) -> None:
        self._host, self._finder, self._until = InlineHost([stage]), finder, until
        # Imported text is read at once, where live text may be gathered, and is summed up only at its end.
        self._chunker = Chunker(JOB, _CONSOLE, Redactor(secret_values(os.environ)), "import")
        self._verdict: Verdict | None = None
        self._process(CommandStarted(at=time.time(), job=JOB, stream=_CONSOLE))
        self._started = time.monotonic()

    @property
    def has_told(self) -> bool:
        """Whether the rest of the training can add nothing."""
        drift, reached = self._finder.drift, self._finder.reached
        return bool(self._until and reached and (drift or reached >= self._until))

    def take(self, output: bytes) -> bool:
        self._process(*self._chunker.feed(output, time.time()))
        return not self.has_told

    def finish(self, sha: str, status: int | None) -> Probe:
        seconds, now = time.monotonic() - self._started, time.time()
        if status is None:
            faults = () if self.has_told else (ProbeFault("timeout", "it ran out of time"),)
            return Probe(sha=sha, faults=faults, drift=self._finder.drift, reached=self._finder.reached)
        ended = CommandFinished(at=now, job=JOB, stream=_CONSOLE, exit_code=status)
        self._process(*self._chunker.close(now), ended, JobFinished(at=now, job=JOB))
        assert self._verdict
        probe = replace(probe_of(self._verdict, sha), drift=self._finder.drift, reached=self._finder.reached)
        if not probe.passed:
            return probe
        losses = list(self._finder.losses.values.values())
        last = losses[-1 - len(losses) // 10 :]
        final = {FINAL_LOSS: fmean(last)} if last and all(map(math.isfinite, last)) else {}
        return replace(probe, kpis=final | probe.kpis | {JOB_DURATION: seconds})

    def _process(self, *events: Event) -> None:
        for result in (result for event in events for result in self._host.process(event)):
            if isinstance(result, Verdict):
                self._verdict = result
            elif isinstance(result, LossPoints):
                self._finder.add(result)
