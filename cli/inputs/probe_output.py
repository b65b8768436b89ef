"""Diagnoses a probe's output as it is printed, and holds its losses against the good end's."""

import math
import os
import time
from statistics import fmean

from msgspec.structs import replace

from firstfault.core.bisection import Drift, Place, Probe, ProbeFault, ProbeLosses
from firstfault.core.events.jobs import CommandFinished, CommandStarted, JobFinished
from firstfault.core.events.losses import LossPoints
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import Job, Repo, Run, Stream
from firstfault.core.messages import Event
from firstfault.core.processing import Stage
from firstfault.core.settings.precision import Comparison
from firstfault.core.text.redaction import Redactor, secret_values
from firstfault.producers.chunking import Chunker
from firstfault.streams.diagnose.jobs.kpis import JOB_DURATION
from firstfault.streams.diagnose.losses.tally import Gap, gap
from firstfault.streams.incidents.bisection.probes import probe_of
from firstfault.transport.memory import InlineHost

FINAL_LOSS = "final_loss"  # a KPI, for losses that differ from run to run
JOB = Job(Run(Repo("local/local"), "local"), "bisect")
_CONSOLE = Stream("console", "console")


class ProbeReader:
    def __init__(
        self, stage: Stage, rules: Comparison, reference: ProbeLosses | None, until: Place | None
    ) -> None:
        self._host, self._rules, self._reference, self._until = InlineHost([stage]), rules, reference, until
        self._chunker = Chunker(JOB, _CONSOLE, Redactor(secret_values(os.environ)))
        self._verdict: Verdict | None = None
        self._drift: Drift | None = None
        self._reached: Place | None = None
        self.losses = ProbeLosses()
        self._process(CommandStarted(at=time.time(), job=JOB, stream=_CONSOLE))
        self._started = time.monotonic()

    @property
    def has_told(self) -> bool:
        """Whether the rest of the training can add nothing."""
        return bool(self._until and self._reached and (self._drift or self._reached >= self._until))

    def take(self, output: bytes) -> bool:
        self._process(*self._chunker.feed(output, time.time()))
        return not self.has_told

    def finish(self, sha: str, status: int | None) -> Probe:
        seconds, now = time.monotonic() - self._started, time.time()
        if status is None:
            faults = () if self.has_told else (ProbeFault("timeout", "it ran out of time"),)
            return Probe(sha=sha, faults=faults, drift=self._drift, reached=self._reached)
        ended = CommandFinished(at=now, job=JOB, stream=_CONSOLE, exit_code=status)
        self._process(*self._chunker.close(now), ended, JobFinished(at=now, job=JOB))
        assert self._verdict
        probe = replace(probe_of(self._verdict, sha), drift=self._drift, reached=self._reached)
        if not probe.passed:
            return probe
        last = list(self.losses.values.values())[-1 - len(self.losses.values) // 10 :]
        final = {FINAL_LOSS: fmean(last)} if last and all(map(math.isfinite, last)) else {}
        return replace(probe, kpis=final | probe.kpis | {JOB_DURATION: seconds})

    def _process(self, *events: Event) -> None:
        for result in (result for event in events for result in self._host.process(event)):
            if isinstance(result, Verdict):
                self._verdict = result
            elif isinstance(result, LossPoints):
                self._compare(result)

    def _compare(self, points: LossPoints) -> None:
        self.losses.roundings[points.training] = points.rounding
        reference, only = self._reference or self.losses, self._rules.steps
        for step, value in zip(points.steps, points.values, strict=True):
            place = points.training, step
            self.losses.values[place] = value
            if self._drift or place not in reference.values or (only and step not in only):
                continue
            self._reached, expected = max(place, self._reached or place), reference.values[place]
            far = gap(value, expected, self._rules, points.rounding, reference.roundings[points.training])
            if far >= Gap.DRIFT and repr(value) != repr(expected):  # both may overflow at the same step
                self._drift = Drift(place, repr(value))
