"""The settings, rules and baselines that a repository keeps for the Action."""

import io
import logging
import posixpath
from collections.abc import Sequence

from firstfault.cli.inputs.series_source import case_name, unpacked
from firstfault.core.baselines import BASELINES, Baseline, baseline_key, pack_import
from firstfault.core.errors import InputError, Refused
from firstfault.core.identity import Job
from firstfault.core.settings.precision import PrecisionSettings
from firstfault.core.settings.root import Settings, parse_settings
from firstfault.core.text.decoding import decode_file
from firstfault.producers.github.contents import ContentEntry, Contents
from firstfault.producers.github.snapshot import JobBaselines
from firstfault.server.rule_files import rules_from
from firstfault.streams.diagnose.losses.diff import numbered
from firstfault.streams.diagnose.losses.files import parse_series
from firstfault.streams.diagnose.rules.ruleset import RuleSet

# A repository may lack these. Any other path was asked for, and a mistyped one must not turn checks off.
USUAL_SETTINGS, USUAL_BASELINES = "firstfault.toml", ".github/baselines"

log = logging.getLogger(__name__)


def read_settings(contents: Contents, path: str) -> tuple[Settings, RuleSet]:
    """Only the sections that judge a run are kept. The others need a server, or name addresses."""
    if (data := contents.file(path)) is None and path != USUAL_SETTINGS:
        raise InputError(f"it has no file {path}")
    found = parse_settings(decode_file(data or b""), path)
    files = [posixpath.normpath(posixpath.join(posixpath.dirname(path), f)) for f in found.diagnosis.rules]
    texts = []
    for file in files:
        if (data := contents.file(file)) is None:
            raise InputError(f"{path} names the rules {file}, which {contents.branch} does not have")
        texts.append(decode_file(data))
    settings = Settings(
        report=found.report,
        diagnosis=found.diagnosis,
        precision=found.precision,
        kpis=found.kpis,
        blame=found.blame,
    )
    return settings, rules_from(files, texts)


class BaselineFiles:
    """`HARDWARE/CASE.txt` in a folder, or `CASE.txt` for any hardware. Each is read when a job needs it."""

    def __init__(self, contents: Contents, folder: str, settings: PrecisionSettings) -> None:
        self._contents, self._settings = contents, settings
        self._files: dict[tuple[str, str], ContentEntry] = {}
        for entry in contents.files_in(folder, depth=1):
            hardware, name = posixpath.split(posixpath.relpath(entry.path, folder))
            self._files[case_name(name), hardware] = entry
        if not self._files and folder != USUAL_BASELINES:
            raise InputError(f"it has no files in a folder {folder}")
        self._read: dict[tuple[str, str], JobBaselines] = {}

    def of_job(self, job: Job, steps: Sequence[str]) -> JobBaselines:
        cases = dict.fromkeys(self._settings.name_case(job, step) for step in (*steps, None))
        for case, hardware in cases.keys() - self._read.keys():
            self._read[case, hardware] = self._of_case(job, case, hardware)
        found = [self._read[case] for case in cases]
        return JobBaselines(sum((one.baselines for one in found), ()), sum((one.unread for one in found), ()))

    def _of_case(self, job: Job, case: str, hardware: str) -> JobBaselines:
        entry = self._files.get((case, hardware)) or self._files.get((case, ""))
        if entry is None:
            return JobBaselines()
        rules, branch = self._settings.comparison(case, hardware), self._contents.branch
        try:
            blocks = unpacked(io.BytesIO(self._contents.read(entry)))
            series = parse_series(blocks, metric=rules.metric, patterns=self._settings.patterns)
            losses = pack_import(numbered(series, None, rules))
        except (InputError, Refused) as error:
            log.warning("%s is not checked: cannot read %s: %s", case, entry.path, error)
            return JobBaselines(unread=(entry.path,))
        row = Baseline(branch=branch, case=case, hardware=hardware, version=1, losses=losses)
        key = baseline_key(job.run.repo, branch, case, hardware)
        return JobBaselines((BASELINES.update(key, row, version=1, at=0.0),))
