"""Collects the KPIs in one stream of text. It needs no settings: the warm-up is taken off later."""

import math
from collections.abc import Sequence
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.kpis import Source
from firstfault.core.settings.kpis import MAX_WARMUP
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.kpis.formats import DECLARED, DECLARED_LINE, TRAINING
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.scanning import LineScanner

MAX_KPIS = 100  # in one stream, and in one job
DEFAULT_WARMUP = 2
_SAMPLES = 48
_MAX_LINE = 4_000
_NUMBER = r"(\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"

_SCANNER = LineScanner([*(rf"{form.before}\d" for form in TRAINING), DECLARED_LINE])
_PATTERNS = [lazy_regex(f"{form.before}{_NUMBER}{form.after}".encode()) for form in TRAINING]
_DECLARED = lazy_regex(DECLARED.encode())


class KpiRecords(Struct, kw_only=True, omit_defaults=True):
    """The records of one KPI in one section.

    A declared KPI keeps its first records and the sum of the rest. A trainer's keeps every
    `stride`-th, so that few lines of a long training are parsed at all.
    """

    name: str
    source: Source = "declared"
    unit: str = ""
    form: int = -1  # its place among the formats
    section: int = 0
    step: str | None = None
    line: int = 1
    count: int = 0
    values: list[float] = []
    rest: float = 0.0
    stride: int = 1

    def add(self, value: float) -> None:
        self.count += 1
        if len(self.values) < MAX_WARMUP:
            self.values.append(value)
        else:
            self.rest += value

    def value(self, warmup: int | None) -> float:
        """The mean of declared records, or the median of a trainer's, after the warm-up."""
        if warmup is None:
            warmup = DEFAULT_WARMUP if self.count > DEFAULT_WARMUP else 0
        if warmup >= self.count:
            return math.nan
        if self.source == "declared":
            return (sum(self.values[warmup:]) + self.rest) / (self.count - warmup)
        return median(self.values[math.ceil(warmup / self.stride) :] or [math.nan])


class Kpis(Struct, omit_defaults=True):
    tallies: dict[str, KpiRecords] = {}


def feed(state: Kpis, passage: Passage, room: int = MAX_KPIS) -> None:
    text, number, at = passage.text, passage.line, 0
    for form, start, end in _SCANNER.scan(text):
        number, at = number + text.count(b"\n", at, start), start
        if form == len(TRAINING):
            for part in text[start:end].split(b"\r"):  # it may follow a progress bar
                _read_declared(state, passage.section, number, part[:_MAX_LINE], room)
            continue
        tally = state.tallies.get(key := f"{passage.section}:{form}")
        if tally and tally.count % tally.stride:
            tally.count += 1
        elif (value := _trainers_value(form, text[start:end])) is not None:
            if tally is None and len(state.tallies) < room:
                name, unit, *_ = TRAINING[form]
                tally = KpiRecords(
                    name=name, source="training", unit=unit, form=form, section=passage.section
                )
                state.tallies[key] = tally
            if tally:
                _sample(tally, value, number)


def tallies(state: Kpis, sections: Sequence[Section]) -> list[KpiRecords]:
    """One for each step and name. What a job declares beats what its trainer prints."""
    chosen: dict[tuple[str | None, str], KpiRecords] = {}
    for tally in sorted(state.tallies.values(), key=lambda tally: (tally.form, tally.section)):
        step = sections[tally.section].step
        chosen.setdefault((step, tally.name), replace(tally, step=step, values=list(tally.values)))
    return list(chosen.values())


def _read_declared(state: Kpis, section: int, number: int, line: bytes, room: int) -> None:
    if not (match := _DECLARED.fullmatch(line.strip())):
        return
    try:
        name, value = match[1].decode(errors="replace").strip(), float(match[2])
    except ValueError:
        return  # such as the format string of a script that was printed
    key = f"{section}/{name}"
    if key not in state.tallies and name and len(state.tallies) < room:
        state.tallies[key] = KpiRecords(name=name, section=section)
    if tally := state.tallies.get(key):
        tally.add(value)
        tally.line = number


def _trainers_value(form: int, line: bytes) -> float | None:
    # A progress bar can put thousands of updates before the record.
    found = _PATTERNS[form].findall(line[-_MAX_LINE:]) or _PATTERNS[form].findall(line[:_MAX_LINE])
    value = float(found[-1].replace(b",", b"")) * TRAINING[form].scale if found else 0.0
    return value if 0 < value < math.inf else None  # trainers print 0 until they have measured


def _sample(tally: KpiRecords, value: float, number: int) -> None:
    tally.count, tally.line = tally.count + 1, number
    tally.values.append(value)
    if len(tally.values) > _SAMPLES:
        tally.values, tally.stride = tally.values[::2], tally.stride * 2
