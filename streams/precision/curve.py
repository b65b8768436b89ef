"""Turns the records of a log into the steps of its trainings.

A log has one source of truth at a time: one name of the loss, on one rank. Of two records for a step the
later wins, which covers copies, replayed tails and resumed runs. A return to the first step begins a new
training.
"""

from msgspec import Struct

from firstfault.streams.precision.formats import MAX_STEP, Record
from firstfault.streams.precision.names import Standing

ESTABLISHED = 3  # steps after which a source is no longer taken for a stray line
_REMEMBERED = 1_000  # counted records, and epochs


class Printed(Struct, frozen=True, array_like=True, gc=False):
    record: Record
    line: int
    text: str


class Point(Struct, gc=False):
    training: int  # from 1
    step: int
    value: float
    line: int
    text: str
    source: Record  # the training's first record
    replaces: int = 0  # a training that turned out to be another rank's, or a stray line


class Training(Struct, omit_defaults=True):
    first: Record
    replaces: int = 0
    rank: int | None = None
    highest_step: int = -1
    count: int = 0  # of steps
    last: Record | None = None
    offsets: dict[int, int] = {}  # steps before each epoch, where steps start again in each
    # Only where records are counted:
    marks: dict[int, int] = {}  # their numbers, by mark
    places: dict[float, int] = {}  # their numbers, by epoch; 0 where several share one


class Curve(Struct, omit_defaults=True):
    number: int = 0  # of the current training
    training: Training | None = None
    boundary: bool = False  # the log has announced a training's start or end since the last step
    rivals: list[Printed] = []  # another source's records since then


def take(curve: Curve, printed: Printed) -> list[Point]:
    record, training = printed.record, curve.training
    if training is None:
        _begin(curve, record)
    elif not _same_loss(training.first, record):
        if not _replaces(training, record):
            return _challenge(curve, training, printed)
        _begin(curve, record, replaces=curve.number)
    elif record.rank is not None and training.rank is not None and record.rank != training.rank:
        # Ranks print in any order, so only the lowest gives the same series in every run.
        if record.rank > training.rank:
            return []
        _begin(curve, record, replaces=curve.number)
    return _advance(curve, printed)


def _same_loss(one: Record, other: Record) -> bool:
    return one.metric == other.metric and (one.step is None) == (other.step is None)


def _replaces(training: Training, record: Record) -> bool:
    first = training.first
    if record.standing[0] < first.standing[0] and first.standing[0] is Standing.EVALUATION:
        return True
    if record.standing[0] is Standing.CHOSEN and first.standing[0] is not Standing.CHOSEN:
        return True
    return training.count < ESTABLISHED and _preference(record) < _preference(first)


def _preference(record: Record) -> tuple[Standing, bool, int]:
    """Lower is better. Within one standing, a step number counts for more than the name."""
    standing, place = record.standing
    return standing, record.step is None, place


def _challenge(curve: Curve, training: Training, printed: Printed) -> list[Point]:
    """Let another name take over if it keeps coming while the current one has stopped."""
    record = printed.record
    if record.standing[0] > Standing.MAIN or training.first.standing[0] is Standing.CHOSEN:
        return []
    if curve.rivals and not _same_loss(curve.rivals[-1].record, record):
        curve.rivals = []
    if curve.rivals and record.step is not None and record.step == curve.rivals[-1].record.step:
        return []
    curve.rivals = rivals = [*curve.rivals, printed][-ESTABLISHED:]
    stopped = curve.boundary or training.count < ESTABLISHED or record.standing < training.first.standing
    if len(rivals) < ESTABLISHED or not stopped:
        return []
    _begin(curve, rivals[0].record, replaces=curve.number if training.count < ESTABLISHED else 0)
    return [point for rival in rivals for point in take(curve, rival)]


def _begin(curve: Curve, record: Record, replaces: int = 0) -> Training:
    curve.number += 1
    curve.training = Training(record, replaces, record.rank)
    return curve.training


def _advance(curve: Curve, printed: Printed) -> list[Point]:
    record, training = printed.record, curve.training
    assert training is not None
    if training.count and _starts_again(training, record, curve.boundary):
        training = _begin(curve, record)
    if record.step is not None:
        step = _overall_step(training, record, record.step)
    elif record.mark in training.marks:
        return []  # a copy
    elif not (step := _count(training, record, curve.boundary)):
        # It cannot be placed, and dropping it would let the values before it pass for the run's.
        training = _begin(curve, record)
        step = _count(training, record, False)
    if not 0 <= step < MAX_STEP:
        return []
    if step > training.highest_step:
        training.highest_step = step
        training.count += 1
    if training.rank is None:
        training.rank = record.rank
    training.last, curve.boundary = record, False
    curve.rivals = []
    return [
        Point(curve.number, step, record.value, printed.line, printed.text, training.first, training.replaces)
    ]


def _starts_again(training: Training, record: Record, boundary: bool) -> bool:
    first, last = training.first, training.last or training.first
    if record.step is None or first.step is None:
        if record.epoch is None or first.epoch is None or last.epoch is None:
            return boundary
        return record.epoch <= first.epoch and (boundary or first.epoch < last.epoch)
    if record.step > first.step or int(record.epoch or 0) > int(first.epoch or 0):
        return False
    # With the same first loss and no announcement, it is a slower rank's copy or a replay.
    return boundary or record.step < first.step or (training.count > 1 and record.value != first.value)


def _count(training: Training, record: Record, boundary: bool) -> int:
    """Number a record that has no step. One of a resumed run is placed by its epoch, or else gets 0."""
    number, epoch, places = training.count + 1, record.epoch, training.places
    if epoch is None:
        return number
    reached = next(reversed(places), None)
    last = training.last.epoch if training.last else None
    if reached is not None and (epoch < reached or (epoch == reached and (boundary or last != reached))):
        number = places.get(epoch, 0)
    else:
        places[epoch] = 0 if epoch == reached else number
    training.marks[record.mark] = number
    if len(training.marks) > _REMEMBERED:
        del training.marks[next(iter(training.marks))]
    if len(places) > _REMEMBERED:
        del places[next(iter(places))]
    return number


def _overall_step(training: Training, record: Record, step: int) -> int:
    last = training.last
    if record.epoch is None or last is None or last.epoch is None or last.step is None:
        return step
    epoch = int(record.epoch)
    if record.epoch_steps:
        return (epoch - int(training.first.epoch or 0)) * record.epoch_steps + step
    offsets = training.offsets
    if epoch > int(last.epoch) and epoch not in offsets:
        wrapped = step < last.step or step == training.first.step
        before = offsets.get(int(last.epoch), 0)
        offsets[epoch] = training.highest_step + (step == 0) if wrapped else before
        if len(offsets) > _REMEMBERED:
            del offsets[min(offsets)]
    return offsets.get(epoch, 0) + step
