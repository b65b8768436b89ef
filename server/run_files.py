"""Reads one run's losses from disk, where trainers and trackers spread them over files and folders."""

import math
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from firstfault.core.errors import InputError
from firstfault.core.losses import Series
from firstfault.core.settings.precision import LossPattern
from firstfault.streams.diagnose.losses import mlflow_files, tensorboard_files
from firstfault.streams.diagnose.losses.binary import CutShort
from firstfault.streams.diagnose.losses.files import held, noted, parse_series
from firstfault.streams.diagnose.losses.names import CHOSEN, NamePriority, best_losses, claim_of, plain
from firstfault.streams.diagnose.losses.series import NoLosses
from firstfault.streams.diagnose.losses.tracked import TrackedMetrics

# Console logs are left out: they are rounded, and W&B keeps a copy of one.
_FILE = re.compile(r"trainer_state\.json|metrics\.(?:csv|jsonl)|trainer_log\.jsonl|mlflow\.db|.*(\.wandb)")
_CHECKPOINT = re.compile(r"checkpoint-\d+")
_SOUGHT = "trainer_state.json, metrics.csv, or files of TensorBoard, MLflow or W&B"
_LISTED = 10


class _Record(NamedTuple):
    """What one writer kept of a run."""

    path: str  # within the folder
    writer: str
    home: Path  # shared by a run's checkpoints
    series: Series


class RunFiles(NamedTuple):
    blocks: Callable[[str], Iterator[bytes]]  # of a file, unpacked
    metric: str
    training: int | None
    patterns: tuple[LossPattern, ...]

    def read(self, path: Path) -> Series:
        if path.is_dir():
            return self._folder(path)
        if _is_mlflow_metric(path):
            return self._mlflow_metric(path.absolute())
        return self._file(path)

    def _file(self, path: Path) -> Series:
        blocks = self.blocks(str(path))
        return parse_series(blocks, metric=self.metric, training=self.training, patterns=self.patterns)

    def _folder(self, folder: Path) -> Series:
        records, empty = [], {}
        for writer, path, read in self._found(folder):
            name = str(path.relative_to(folder))
            home = path.parent.parent / path.name if _CHECKPOINT.fullmatch(path.parent.name) else path
            try:
                records.append(_Record(name, writer, home, read()))
            except NoLosses as error:
                empty[name] = f"{name}: {error}"
            except InputError as error:
                raise InputError(f"{name}: {error}") from error
        if not records:
            raise InputError(next(iter(empty.values()), f"it holds no {_SOUGHT}; name the file to read"))
        trainings = [record for record in records if not _is_evaluation(record.series)] or records
        chosen = _fullest(trainings)
        notes = [f"reading {chosen.path}"] if chosen.path != "." else []
        if others := [*empty, *(record.path for record in records if record not in trainings)]:
            notes.append(f"no training loss is in {_listed(others)}, which may be of a later run")
        return structs.replace(chosen.series, notes=(*notes, *chosen.series.notes))

    def _found(self, folder: Path) -> Iterator[tuple[str, Path, Callable[[], Series]]]:
        for parent, folders, names in os.walk(folder, onerror=_raise):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            here = Path(parent)
            files = [here / name for name in sorted(names) if not name.startswith(".")]
            if here.resolve().name == "metrics" and (metrics := _mlflow_files(here, "**/*")):
                folders.clear()
                yield "MLflow", here, partial(self._mlflow, metrics, self.metric)
            if events := [path for path in files if ".tfevents." in path.name]:
                yield "TensorBoard", here, partial(self._tensorboard, events)
            for path in files:
                if match := _FILE.fullmatch(path.name):
                    yield match[1] or path.name, path, partial(self._file, path)

    def _tensorboard(self, files: list[Path]) -> Series:
        """A resumed run adds a file. Their names begin with the time."""
        metrics = TrackedMetrics(self.metric)
        for path in files:
            try:
                tensorboard_files.read_events(self.blocks(str(path)), metrics)
            except InputError as error:
                if path == files[-1] or not isinstance(error, CutShort):  # else killed, and then resumed
                    raise InputError(f"{path.name}: {error}") from error
        return noted(metrics.series(self.training), self.metric)

    def _mlflow(self, files: dict[str, Path], metric: str) -> Series:
        contents = {
            name: partial(held, self.blocks(str(path)), "it is a table") for name, path in files.items()
        }
        return noted(mlflow_files.read_metric_files(contents, metric, self.training), metric)

    def _mlflow_metric(self, path: Path) -> Series:
        """Its name is the metric's, and the files beside it tell a zero from a NaN."""
        # A metric with a slash in its name lies in a folder of its own.
        store = next((up for up in path.parents[:3] if up.name == "metrics"), None)
        files = _mlflow_files(store, "**/*") if store else _mlflow_files(path.parent, "*")
        name = path.relative_to(store or path.parent).as_posix()
        if not store and (len(files) == 1 or path.suffix or claim_of(plain(name)) is None):
            return self._file(path)  # a copy, whose name may be any
        if self.metric and not best_losses([name], self.metric):
            raise InputError(f"it holds MLflow's {name}, not {self.metric}; give the run's folder")
        return self._mlflow(files, name)


def _raise(error: OSError) -> None:
    raise error


def _is_mlflow_metric(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mlflow_files.is_metric_file(file.read(1_000))


def _mlflow_files(folder: Path, pattern: str) -> dict[str, Path]:
    paths = filter(_is_mlflow_metric, sorted(folder.glob(pattern)))
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _fullest(records: list[_Record]) -> _Record:
    """Return the record with most steps, and then most digits, if all are of one run."""
    chosen = min(records, key=lambda record: (-len(record.series.steps), record.series.rounding.unit(1)))
    # A run that was started twice may print the same losses, and stop sooner.
    starts = {(record.writer, record.series.steps[0], record.home) for record in records}
    restarted = len({start[:2] for start in starts}) < len(starts)
    if restarted or not all(_covers(chosen.series, record.series) for record in records):
        raise InputError(f"it holds more than one run; name one of {_listed([one.path for one in records])}")
    return chosen


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:_LISTED]) + (f" and {len(paths) - _LISTED} more" if paths[_LISTED:] else "")


def _is_evaluation(series: Series) -> bool:
    return (claim_of(series.metric) or CHOSEN)[0] is NamePriority.EVALUATION


def _covers(whole: Series, part: Series) -> bool:
    values = dict(zip(whole.steps, whole.values, strict=True))
    for step, value in zip(part.steps, part.values, strict=True):
        if (other := values.get(step)) is None:
            return False
        finite = math.isfinite(value) and math.isfinite(other)
        unit = max(whole.rounding.unit(other), part.rounding.unit(value)) if finite else 0
        if repr(value) != repr(other) and not abs(value - other) <= unit:
            return False
    return True
