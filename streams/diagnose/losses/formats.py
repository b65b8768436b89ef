"""Reads one printed record of a training step, by the table in `formats.toml`."""

import math
import re
import zlib
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec import Struct, field, structs

from firstfault.core.rounding import Rounding, as_printed
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.losses.names import NUMBER, NUMBER_START, Claim, NamePriority
from firstfault.streams.diagnose.losses.values import Loss, find_loss, named_loss
from firstfault.streams.diagnose.prefixes import RANK

MAX_RECORD = 4_000  # characters either side of the loss
MAX_STEP = 10**15

_COUNT = r"""["']? ?[:=#]?[\s\["']{0,12}(?P<step>\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d+)(?:\.0)?(?!\w|\.\d)"""
_EPOCH = lazy_regex(r"""epoch["']? ?[:=]?[\s\["']{0,4}(\d{1,9}(?:\.\d+)?(?:e-\d{1,3})?)""", re.ASCII)
_RANK = lazy_regex(
    RANK + r"""|(?<![\w-])(?<!lora )(?:global_|local_)?rank["']?[ :=\[]{0,3}(\d{1,6})""", re.ASCII
)
_SLURM_RANK = lazy_regex(r" *(\d{1,6}): ", re.ASCII)
# Lightning pads tqdm's three digits with zeros to five characters.
_PADDED = lazy_regex(r"[1-9][\d.]{3}0", re.ASCII)

# How the log numbers a record. They are in order of preference, and a training has only one.
Numbering = Literal["step", "bar", "epoch", "unplaced"]
Kind = Numbering | Literal["global_step", "count", "loss", "nan", "heading", "unreadable", "ignore"]


class LossRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    value: float
    metric: str
    claim: Claim = field(name="standing")
    step: int | None = None  # None: the log does not say, so records are counted
    epoch: float | None = None  # or whatever else says how far the training has come
    epoch_steps: int = 0  # set when `step` starts again in each epoch of this length
    rank: int | None = None
    mark: int = 0  # tells a copy of a counted record from the next one
    rounding: Rounding | None = None
    numbering: Numbering = "step"
    exact: bool = False  # it is one of our own lines
    others: tuple[str, ...] = ()  # names on its line that could as well be the loss

    @property
    def is_evaluation(self) -> bool:
        return self.claim[0] is NamePriority.EVALUATION


class Heading(Struct, omit_defaults=True):
    """What an earlier line said about those below it."""

    step: int | None = None
    epoch: int | None = None
    finished: bool = False  # the epoch's last step has been printed


class FormatExample(Struct, frozen=True, forbid_unknown_fields=True):
    log: str
    losses: dict[int, float]


class LossFormat(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    pattern: str
    examples: tuple[FormatExample, ...]
    contains: tuple[str, ...] = ("",)
    under: Literal["", "step", "epoch"] = ""

    @property
    def expanded(self) -> str:
        return self.pattern.replace("%number%", NUMBER).replace("%count%", _COUNT)


_Table = list[tuple[LossFormat, re.Pattern[str]]]

FORMATS = msgspec.toml.decode(
    (files(__package__) / "formats.toml").read_bytes(), type=dict[str, list[LossFormat]]
)["formats"]
_ALL: _Table = [(form, lazy_regex(form.expanded, re.ASCII)) for form in FORMATS]


def _of_kinds(*kinds: Kind) -> _Table:
    return [(form, regex) for form, regex in _ALL if form.kind in kinds]


_IGNORED, _NAN, _BARS = _of_kinds("ignore"), _of_kinds("nan"), _of_kinds("bar")
_HEADINGS, _UNREADABLE = _of_kinds("heading"), _of_kinds("unreadable")
_PLACES = _of_kinds("unreadable", "step", "global_step", "bar", "count", "epoch", "unplaced")
_WITH_LOSS = [(form, regex) for form, regex in _ALL if "(?P<loss>" in form.pattern]


def _for_hyperscan(table: _Table) -> str:
    # Every digit of a number that ends a pattern would be reported as a match of its own.
    patterns = (
        re.sub(re.escape(NUMBER) + r"\)$", lambda _: f"{NUMBER_START})", form.expanded) for form, _ in table
    )
    return "(?i)" + "|".join(re.sub(r"\(\?P<\w+>", "(?:", pattern) for pattern in patterns)


FORMAT_LINE, HEADING_LINE, UNREADABLE_LINE = map(_for_hyperscan, (_WITH_LOSS, _HEADINGS, _UNREADABLE))


def read_record(text: str, metric: str = "", heading: Heading | None = None) -> LossRecord | None:
    """Read text without `\\r` or `\\n`. `metric` is the plain name of the loss to take, if one was chosen."""
    text, heading = _near_loss(text.lower()), heading or Heading()
    if _first(_IGNORED, text, heading):
        return None
    if found := _first(_WITH_LOSS, text, heading):
        _, match = found
        loss = named_loss(match.groupdict().get("name") or "loss", match["loss"], metric)
    else:
        loss = find_loss(text, metric)
    if loss is None:
        return None
    if _first(_NAN, text, heading):
        loss = loss._replace(number="nan")
    if (bar := _first(_BARS, text, heading)) and bar[1].end() <= loss.at:
        # Buffered output lands behind whichever bar was drawn last, so that bar says nothing about it.
        text = text[bar[1].end() :]
    place = _first(_PLACES, text, heading)
    return _placed(*place, loss, heading) if place else None


def read_heading(line: bytes) -> Heading | None:
    if not (found := _first(_HEADINGS, _lower_end(line), Heading())):
        return None
    step, _, epoch = _numbers(found[1])
    return Heading(step, epoch)


def unreadable_display(line: bytes) -> str:
    found = _first(_UNREADABLE, _lower_end(line), Heading())
    return found[0].name if found else ""


def _lower_end(line: bytes) -> str:
    return line.decode(errors="replace")[-MAX_RECORD:].lower()


def rank_in(text: str) -> int | None:
    match = (
        ("rank" in text or "[default" in text or "<std" in text) and _RANK.search(text)
    ) or _SLURM_RANK.match(text)
    return int(match[match.lastindex or 0]) if match else None


def _first(table: _Table, text: str, heading: Heading) -> tuple[LossFormat, re.Match[str]] | None:
    for form, regex in table:
        for part in form.contains:
            if part in text and (not form.under or getattr(heading, form.under) is not None):
                if match := regex.search(text):
                    return form, match
                break
    return None


def _near_loss(text: str) -> str:
    if len(text) <= MAX_RECORD:
        return text
    at = max(text.find("loss"), 0)
    return text[max(at - MAX_RECORD, 0) : at + MAX_RECORD]


def _numbers(match: re.Match[str]) -> tuple[int | None, int | None, int | None]:
    """Return its groups `step`, `steps` and `epoch`."""
    group = match.groupdict().get
    return _whole(group("step")), _whole(group("steps")), _whole(group("epoch"))


def _whole(digits: str | None) -> int | None:
    return min(int(digits.replace(",", "")[:16]), MAX_STEP) if digits else None


def _placed(form: LossFormat, match: re.Match[str], loss: Loss, heading: Heading) -> LossRecord | None:
    text, numbers = match.string, _numbers(match)
    step, steps, epoch = numbers[0], numbers[1] or 0, numbers[2]
    number = loss.number[:-1] if form.kind == "bar" and _PADDED.fullmatch(loss.number) else loss.number
    record = LossRecord(
        float(number),
        loss.name,
        loss.claim,
        rank=rank_in(text),
        rounding=as_printed(number),
        others=loss.others,
    )
    if form.kind in ("unplaced", "unreadable"):
        counts = loss.claim[0] <= NamePriority.MAIN and not math.isfinite(record.value)
        return structs.replace(record, numbering="unplaced") if counts else None
    if form.kind == "epoch":
        return structs.replace(record, step=heading.epoch if step is None else step, numbering="epoch")
    if form.kind == "global_step":
        epoch = heading.epoch if form.under else epoch
        heading.finished |= bool(form.under) and step == steps
        return structs.replace(record, step=min(max((epoch or 1) - 1, 0) * steps + (step or 0), MAX_STEP))
    progress: float | None = epoch
    if epoch is None:
        stated = _EPOCH.search(text) if "epoch" in text else None
        progress = float(stated[1]) if stated else heading.epoch if steps else None
    if form.kind == "count":
        if loss.claim[0] > NamePriority.MAIN and numbers == (None, None, None):
            return None
        mark = zlib.crc32(text[text.find("{") :].strip().encode(errors="replace"))
        return structs.replace(record, epoch=progress, mark=mark)
    return structs.replace(
        record,
        step=heading.step if step is None else step,
        epoch=progress,
        epoch_steps=steps,
        numbering="bar" if form.kind == "bar" else "step",
    )
