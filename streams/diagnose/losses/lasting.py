"""Tells a training whose loss will not come back from one that overflows for a while."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from firstfault.streams.diagnose.framing.cleaning import clean
from firstfault.streams.diagnose.losses import log
from firstfault.streams.diagnose.losses.curve import Point
from firstfault.streams.diagnose.losses.formats import MAX_RECORD, rank_in

# A loss scaler that starts at 2**32 and skips a step for each halving has reached 1 by then.
LASTING_STEPS = 40
LASTING_RECORDS = 10  # one bad batch spoils the mean of a whole logging interval
_MAX_CURVES = 1_024
_SCANNER = log.scanner()


@dataclass
class _Curve:
    read: log.Log = field(default_factory=log.Log)
    training: int = 0
    was_finite: bool = False
    # Its latest records, while they are not finite:
    first_step: int = 0
    last_step: int = 0
    records: int = 0

    def add(self, point: Point) -> None:
        if math.isfinite(point.value):
            self.was_finite, self.records = True, 0
        elif not self.records or point.training != self.training:
            self.first_step, self.last_step, self.records = point.step, point.step, 1
        elif point.step > self.last_step:
            self.last_step, self.records = point.step, self.records + 1
        self.training = point.training

    @property
    def is_lost(self) -> bool:
        return self.records >= LASTING_RECORDS and self.last_step - self.first_step + 1 >= LASTING_STEPS


class NonFiniteWatch:
    """Follows each rank of each output by itself."""

    def __init__(self, encoding: str = "utf-8") -> None:
        self._encoding = encoding
        self.forget()

    def forget(self) -> None:
        self._curves = defaultdict[tuple[Hashable, int | None], _Curve](_Curve)
        self._unfinished: dict[Hashable, tuple[bytes, int]] = {}  # with the number of its line

    def feed(self, source: Hashable, data: bytes) -> None:
        rest, number = self._unfinished.get(source, (b"", 1))
        # A progress bar ends no line until its epoch is over.
        text, end, rest = (rest + data).replace(b"\r", b"\n").rpartition(b"\n")
        text = clean((text + end).decode(self._encoding, "replace").encode())
        self._unfinished[source] = rest[-2 * MAX_RECORD :], number + text.count(b"\n")
        unranked = self._curves[source, None].read
        for line in log.lines(text, number, _SCANNER, (), (), lambda: unranked.columns is not None):
            curve = self._curves[source, rank_in(line[1][:MAX_RECORD].decode(errors="replace").lower())]
            for point in log.read(curve.read, line, (), ""):
                if not point.source.is_evaluation:
                    curve.add(point)
        if len(self._curves) > _MAX_CURVES:
            self.forget()

    def lost(self) -> str:
        # A pipeline stage that computes no loss may print NaN in its place, all along.
        any_finite = any(curve.was_finite for curve in self._curves.values())
        for (_, rank), curve in self._curves.items():
            if curve.is_lost and (curve.was_finite or not any_finite):
                whose = "its" if rank is None else f"rank {rank}'s"
                return f"{whose} losses were not finite from step {curve.first_step} to {curve.last_step}"
        return ""
