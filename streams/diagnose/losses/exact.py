"""The line that carries a loss through a log with nothing lost: `firstfault-loss step=10 loss=4.51…`."""

import math
from collections.abc import Iterator

from msgspec import structs

from firstfault.core.losses import Series
from firstfault.core.rounding import as_printed
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses.formats import LossRecord, rank_in
from firstfault.streams.diagnose.losses.names import CHOSEN, NUMBER, NamePriority, claim_of, plain
from firstfault.streams.diagnose.losses.values import find_loss

MARKER = "firstfault-loss"
_LINE = lazy_regex(
    rf"{MARKER} step=(\d{{1,15}}) (([^\s=]{{1,200}})=((?i:{NUMBER}))(?![\w.])((?: [^\s=]+=\S+)*))( float32)?"
)


def exact_lines(series: Series) -> Iterator[str]:
    """A value that its file had already rounded gains no digits, so it never passes for an exact one."""
    rounding = series.rounding
    rounded = rounding.decimals is not None or rounding.digits is not None
    suffix = " float32" if rounding.float32 else ""
    for step, value in zip(series.steps, series.values, strict=True):
        number = f"{value:#.17g}"
        if rounded:
            number = repr(value) if rounding.digits else f"{value:.{rounding.decimals}f}"
        yield f"{MARKER} step={step} {series.metric or 'loss'}={number}{suffix}"


def read_exact(text: str, metric: str) -> Iterator[LossRecord]:
    """The marker says which lines to prefer. How precise they are is still told by their digits."""
    for match in _LINE.finditer(text):
        step, fields, name, number, further, float32 = match.groups()
        others: tuple[str, ...] = ()
        # People add fields of their own, such as the epoch or a second loss.
        if further and (loss := find_loss(fields.lower(), metric) or find_loss(fields.lower(), "")):
            name, number, others = loss.name, loss.number, loss.others
        name, value = plain(name), float(number)
        claim = claim_of(name) or (NamePriority.PART, 0)
        # Trainers, their files and callbacks each have a name of their own for the training loss.
        if metric and (name == metric or claim[0] is (claim_of(metric) or CHOSEN)[0] is NamePriority.MAIN):
            claim = CHOSEN
        elif metric and math.isfinite(value):
            continue
        if (rounding := as_printed(number)) and float32:
            rounding = structs.replace(rounding, float32=True)
        rank = rank_in(text[: match.end()].lower())
        yield LossRecord(
            value, name, claim, int(step), rank=rank, rounding=rounding, exact=True, others=others
        )
