"""Answers that need no server. A log can talk an agent into asking for any file, so only some are read."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from firstfault.cli.inputs.logs import LOCAL_RUN, Found, find_logs, local_stage, verdicts_of
from firstfault.cli.inputs.series_source import is_url, load_series
from firstfault.cli.output.loss_table import loss_table
from firstfault.core.errors import InputError
from firstfault.core.events.jobs import LogChunk
from firstfault.core.losses import loss_check_json
from firstfault.core.settings.root import Settings
from firstfault.core.text.redaction import secret_values
from firstfault.producers.files.logs.events import job_events
from firstfault.producers.files.logs.find import find_jobs
from firstfault.streams.diagnose.framing.cleaning import last_drawn
from firstfault.streams.diagnose.losses.diff import aligned, diff
from firstfault.streams.diagnose.losses.findings import describe
from firstfault.streams.report.summary.json import run_json
from firstfault.streams.report.summary.json_types import RunJson
from firstfault.streams.report.summary.run import summary_of


class Local:
    def __init__(self, settings: Settings, folders: Sequence[Path]) -> None:
        self._settings, self._stage = settings, local_stage(settings)
        self._folders = [folder.resolve() for folder in folders]
        self._reading = threading.Lock()  # calls come in threads, and a stage is made for one

    def diagnosis(self, path: str) -> RunJson:
        with self._reading:
            verdicts = verdicts_of(self._stage, self._jobs(path))
        summary = partial(summary_of, verdicts, self._settings.diagnosis.depends_on)
        found, sure = run_json(summary(guess=True)), run_json(summary())["summary"]
        # Any log has a likeliest line, which does not show that it failed.
        found["summary"]["standing"], found["summary"]["headlines"] = sure["standing"], sure["headlines"]
        return found

    def lines(self, path: str, first: int, last: int) -> list[tuple[int, str]]:
        """They come as the diagnosis read them, so numbers agree and earlier lines' masks hold."""
        with self._reading:
            chunks = takewhile(lambda chunk: chunk.line <= last, self._chunks(path))
            return [
                (number, last_drawn(line))
                for chunk in chunks
                if chunk.line + chunk.data.count(b"\n") > first
                for number, line in enumerate(chunk.data.split(b"\n")[:-1], chunk.line)
                if first <= number <= last
            ]

    def loss_diff(
        self, observed: str, baseline: str, case: str, hardware: str, **given: object
    ) -> tuple[dict[str, object], dict[str, list[str]]]:
        precision, case = self._settings.precision, case or Path(observed).stem
        overrides = {name: value for name, value in given.items() if value is not None}
        rules = replace(precision.comparison(case, hardware), **overrides)
        with self._reading:
            ours, theirs = (
                load_series(
                    self._allowed(path), metric=rules.metric, patterns=precision.patterns, vet=self._allowed
                )
                for path in (observed, baseline)
            )
        notes = [*ours.notes, *theirs.notes]
        ours, theirs = aligned(ours, theirs, rules)
        check = diff(ours, theirs, rules, case=case, hardware=hardware)
        facts = {"passed": check.passed, "says": describe(check).en, **loss_check_json(check)}
        return facts, {"table": loss_table(check, ours, theirs, rules).splitlines(), "notes": notes}

    def _jobs(self, path: str) -> list[Found]:
        if is_url(path):
            return find_logs([path], self._settings)
        jobs = find_jobs([self._allowed(path)], LOCAL_RUN, vet=self._allowed)  # a folder may hold links
        secrets = secret_values(os.environ)
        return [(one.job, job_events(one, origin="import", at=time.time(), secrets=secrets)) for one in jobs]

    def _chunks(self, path: str) -> Iterator[LogChunk]:
        """A log inside an archive is named as if that were a folder."""
        source = path if is_url(path) else self._allowed(path)
        archive = None if is_url(path) else next(filter(Path.is_file, Path(source).parents), None)
        events = (event for _, own in self._jobs(str(archive or source)) for event in own)
        return (event for event in events if isinstance(event, LogChunk) and event.stream.source == source)

    def _allowed(self, path: str) -> str:
        if not path or "\0" in path:
            raise InputError(f"{path!r} is not a path")
        found = Path(os.path.realpath(path))
        if not any(map(found.is_relative_to, self._folders)):
            raise InputError(f"{path} leads outside the folders that may be read; the user can add `--allow`")
        if found.exists() and not (found.is_file() or found.is_dir()):
            raise InputError(f"{path} is neither a file nor a folder")
        return str(found)
