"""The losses that each case is expected to print, versioned by repository, branch, case and hardware."""

import math
import zlib
from collections.abc import Iterator
from itertools import accumulate, pairwise
from struct import pack, unpack

import msgspec
from msgspec import Struct

from firstfault.core.errors import InputError
from firstfault.core.global_tables import GlobalTable, GlobalTables, TableUpdate
from firstfault.core.identity import Repo, Run, join_key, short_hash
from firstfault.core.losses import Series, values_digest
from firstfault.core.rounding import EXACT, Rounding
from firstfault.core.text.regexes import lazy_regex

MAX_BASELINE_STEPS = 1_000_000
RECENT_VERSIONS = 10  # how far back a check looks for a baseline that its values equal

# Where `firstfault analyze --baseline` puts its file. No real key lacks a slash.
EVERY_CASE = "*"

_NOTE = "# firstfault: rounded to"
_NOTED = lazy_regex(rf"(?m)^\W?{_NOTE}(?: decimals=(-?\d{{1,3}}))?(?: digits=(\d{{1,3}}))?( float32)?")


class Parts(Struct, frozen=True):
    """Stands in for the values of a series that is too long for one row. See `baseline_parts`."""

    name: str
    count: int
    last: float
    form: str


class PackedLosses(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A series, packed for a row. Make one with `pack_losses`."""

    count: int
    digest: str  # `values_digest` of all of it
    steps: bytes  # the gaps between them as 64-bit integers, deflated
    values: bytes  # 64-bit floats
    text: bytes = b""  # the imported file, deflated, unless `export` would write the same anyway
    metric: str = ""
    rounding: Rounding = EXACT
    counted: bool = False  # only for analysis: `log_every` has yet to number its records
    parts: Parts | None = None  # if set, `steps`, `values` and `text` are empty until it is `joined`

    @property
    def last(self) -> float:
        return self.parts.last if self.parts else float(unpack("<d", self.values[-8:])[0])

    @property
    def form(self) -> str:
        """Tells apart equal values that would be exported or read differently."""
        return self.parts.form if self.parts else short_hash(self.text, self.metric)

    def series(self) -> Series:
        steps = tuple(accumulate(unpack(f"<{self.count}q", zlib.decompress(self.steps))))
        values = unpack(f"<{self.count}d", self.values)
        return Series(
            steps=steps, values=values, metric=self.metric, rounding=self.rounding, counted=self.counted
        )

    def export(self, *, noted: bool = False) -> bytes:
        """Return a `step loss` file: byte for byte the imported one, if it came from one.

        `noted` begins any other with a comment on its rounding. Only for uploads: scripts expect only rows.
        """
        return zlib.decompress(self.text) if self.text else _step_loss_text(self.series(), noted)


class Baseline(Struct, frozen=True, kw_only=True, omit_defaults=True):
    branch: str
    case: str
    hardware: str
    version: int  # from 1, without gaps; a roll-back is a new version with older losses
    losses: PackedLosses
    by: str = ""
    at: float = 0.0
    pr: int | None = None
    sha: str = ""
    environment: str = ""  # such as the image or the runner
    reason: str = ""  # such as an import, a promotion or a roll-back


# The current baseline, by `baseline_key`.
BASELINES = GlobalTable("baselines", Baseline)
# Every version, the current one too, by `version_key`. A running check reads the one that it pinned.
BASELINE_VERSIONS = GlobalTable("baseline-versions", Baseline)


def baseline_key(repo: Repo, branch: str, case: str, hardware: str) -> str:
    return f"{repo.key}/{join_key(branch, case, hardware)}"


def version_key(key: str, version: int) -> str:
    """Keys of one baseline share the prefix `key + "/"`, and sort by version."""
    return f"{key}/{version:08d}"


def baseline_branches(run: Run, default_branch: str) -> tuple[str, ...]:
    """Name the branches whose baselines apply to a run, best first."""
    if run.queued:
        return (run.queued.base,)
    if run.pr is not None or run.base_branch:
        return (run.base_branch or default_branch,)
    return tuple(dict.fromkeys((run.branch or default_branch, default_branch)))


def baseline_version(tables: GlobalTables, key: str, version: int) -> Baseline | None:
    current = BASELINES.get(tables, key)
    if current is not None and current.version == version:
        return current
    return BASELINE_VERSIONS.get(tables, version_key(key, version))


def earlier_versions(tables: GlobalTables, key: str, version: int) -> Iterator[Baseline]:
    """Yield the few versions before this one, newest first."""
    for earlier in range(version - 1, max(0, version - 1 - RECENT_VERSIONS), -1):
        if row := BASELINE_VERSIONS.get(tables, version_key(key, earlier)):
            yield row


def pack_losses(series: Series) -> PackedLosses:
    """Pack a series for the store, or say why it does not fit."""
    if not 0 < len(series.steps) <= MAX_BASELINE_STEPS:
        raise InputError(
            f"a stored baseline holds 1 to {MAX_BASELINE_STEPS:,} steps, and this has {len(series.steps):,}"
        )
    losses = _pack(series)
    if series.text and series.text != _step_loss_text(series, noted=True):
        losses = msgspec.structs.replace(losses, text=zlib.compress(series.text, 9))
    return losses


def pack_import(series: Series) -> PackedLosses:
    """As `pack_losses`, for a series that is imported or promoted."""
    if series.stopped:
        raise InputError("`run --stop-on` ended that training, so its series is not whole")
    for step, value in zip(series.steps, series.values, strict=True):
        if not math.isfinite(value):
            raise InputError(f"the loss at step {step} is {value}, and no run could match that")
    return pack_losses(series)


def noted_rounding(text: str) -> Rounding | None:
    """Read the comment with which `export` began a file."""
    if not (note := _NOTED.search(text[:1_000])):
        return None
    decimals, digits = (None if number is None else int(number) for number in note.group(1, 2))
    return Rounding(decimals, digits, bool(note[3]))


def pin_for_analysis(series: Series) -> list[TableUpdate]:
    """Return the updates that make a series the baseline of every case. They are for memory, not the log."""
    losses = msgspec.structs.replace(_pack(series), counted=series.counted)
    row = Baseline(branch="", case="", hardware="", version=1, losses=losses)
    return [BASELINES.update(EVERY_CASE, row, version=1, at=0.0)]


def _pack(series: Series) -> PackedLosses:
    count = len(series.steps)
    gaps = (after - before for before, after in pairwise((0, *series.steps)))
    is_lossless = (series.rounding.digits or 0) >= 17 and not series.rounding.float32  # as for any double
    return PackedLosses(
        count=count,
        digest=values_digest(zip(series.steps, series.values, strict=True)),
        steps=zlib.compress(pack(f"<{count}q", *gaps)),
        values=pack(f"<{count}d", *series.values),
        metric=series.metric,
        rounding=EXACT if is_lossless else series.rounding,
    )


def _step_loss_text(series: Series, noted: bool) -> bytes:
    note = _note(series.rounding) if noted and series.rounding != EXACT else ""
    rows = zip(series.steps, series.values, strict=True)
    return (note + "".join(f"{step} {value!r}\n" for step, value in rows)).encode()


def _note(rounding: Rounding) -> str:
    places = {"decimals": rounding.decimals, "digits": rounding.digits}
    words = [f"{name}={number}" for name, number in places.items() if number is not None]
    return " ".join([_NOTE, *words, *(["float32"] if rounding.float32 else [])]) + "\n"
