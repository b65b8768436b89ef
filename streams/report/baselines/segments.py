"""Holds the points of recordings, a segment to a key, so that no state grows with a training's length."""

import struct
import zlib
from collections.abc import Iterable

from msgspec import Struct

from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.report.baselines.messages import Assemble, SegmentRead, WriteSegment

POINT = struct.Struct("<qd")  # a step and its value
SEGMENT_BYTES = 4_096 * POINT.size
FORGET_SECONDS = 2 * 365 * DAY  # a recording removes its own segments long before


class Segment(Struct):
    points: bytes  # deflated


def pack_points(points: Iterable[tuple[int, float]]) -> bytes:
    return b"".join(POINT.pack(*point) for point in points)


class Segments(Processor[Segment, WriteSegment | Assemble]):
    name = "recording-page"
    emits = (SegmentRead,)

    def keys(self, message: WriteSegment | Assemble) -> list[str]:
        if isinstance(message, WriteSegment):
            return [f"{message.recording}/{message.number}"]
        return [f"{message.recording}/{number}" for number in range(message.head.segments)]

    def handle(
        self, state: Segment | None, message: WriteSegment | Assemble, context: Context
    ) -> Outcome[Segment]:
        deadline = context.now + FORGET_SECONDS
        if isinstance(message, Assemble):
            points = zlib.decompress(state.points) if state else b""
            return Outcome(state, [SegmentRead(recording=message.recording, points=points)], deadline)
        if message.points is None:
            return Outcome(None)
        return Outcome(Segment(zlib.compress(message.points, 1)), deadline=deadline)
