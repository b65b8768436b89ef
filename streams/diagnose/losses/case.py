"""One case: a CI step's training, its baseline, and any runs of the team's checker."""

from pathlib import PurePosixPath

from msgspec import Struct, field, structs

from firstfault.core.baselines import EVERY_CASE
from firstfault.core.bounds import drop, trimmed
from firstfault.core.losses import PASSING, LossCheck
from firstfault.core.rounding import FINE, Rounding, as_printed
from firstfault.core.settings.precision import Comparison
from firstfault.streams.diagnose.losses import checker, checkpoints, log, offsets, pinning, progress, tally
from firstfault.streams.diagnose.losses.checker import CheckerRun
from firstfault.streams.diagnose.losses.checkpoints import Checkpoints
from firstfault.streams.diagnose.losses.curve import NonFinite, Point
from firstfault.streams.diagnose.losses.formats import LossRecord
from firstfault.streams.diagnose.losses.log import Line, Log
from firstfault.streams.diagnose.losses.names import NamePriority, plain, priority_of
from firstfault.streams.diagnose.losses.pinning import Pin
from firstfault.streams.diagnose.losses.progress import LiveComparison, Quote
from firstfault.streams.diagnose.losses.setup import Setup
from firstfault.streams.diagnose.losses.tally import Expected

_CHECKER, _CHECKPOINT = log.OTHER, log.OTHER + 1
SCANNER = log.scanner(checker.CHECKER_LINE, checkpoints.CHECKPOINT_LINE)
FURTHER_CASES = "(further cases)"
_MAX_REPORTS_BYTES = 32 * 1024
_KEPT_PER_REPORT = 20  # observed values
_NO_BASELINE = Expected(None, Comparison())


class Checked(Struct, frozen=True, omit_defaults=True):
    """A check, and the lines behind it."""

    section: int
    check: LossCheck
    text: str = ""
    lines: tuple[int, int] | None = None  # where the evidence is more than one line
    excerpt: tuple[str, ...] = ()
    tentative: bool = False  # another rank or name may yet replace these losses

    def without_values(self) -> "Checked":
        return structs.replace(self, check=self.check.without_values())

    def without_excerpt(self) -> "Checked":
        return structs.replace(self, text=self.text[:100], excerpt=())

    def gravity(self) -> tuple[bool, bool]:
        return not self.check.passed, self.check.verdict != "drift"

    def stand_in(self) -> "Checked":
        """For failing checks that found no room, as nobody can approve what they are not shown."""
        rest = LossCheck(case=FURTHER_CASES, hardware=self.check.hardware, verdict="incomplete")
        return Checked(self.section, rest)


class Case(Struct, kw_only=True, omit_defaults=True):
    section: int
    step: str | None
    name: str
    hardware: str
    declared: bool  # it is expected to have a baseline
    rules: Comparison
    pin: Pin | None = None
    started: bool = False  # it has printed a step, so the pin stays
    lost_baseline: bool = False
    log: Log = field(default_factory=Log)
    progress: LiveComparison = field(default_factory=LiveComparison)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    report: CheckerRun | None = None  # the checker's latest run
    reports: dict[str, Checked] = {}  # its earlier ones, by baseline file

    def following(self) -> bool:
        return self.log.columns is not None or (self.report is not None and not self.report.done)

    def metric(self) -> str:
        """The name of the loss to read, unless any training loss will do."""
        stored = self.pin.metric if self.pin else ""
        return plain(self.rules.metric) or (stored if priority_of(stored) is NamePriority.EVALUATION else "")


def begin(setup: Setup, section: int, step: str | None, taken: set[tuple[str, str]]) -> Case:
    """`taken` holds the cases and hardware of earlier steps, which may have had the same title."""
    settings = setup.settings
    base, hardware = settings.name_case(setup.job, step, setup.stream.case)
    name, number = base, 1
    while (name, hardware) in taken:
        number += 1
        name = f"{base} ({number})"
    rules = settings.comparison(name, hardware)
    return Case(
        section=section,
        step=step,
        name=name,
        hardware=hardware,
        declared=bool(setup.stream.case) or settings.declares(name, hardware),
        rules=rules,
        pin=pinning.find(setup, name, hardware, rules),
    )


class CaseReader:
    """Feeds lines to a case. It holds the unpacked baseline, and so lasts for one passage only."""

    def __init__(self, case: Case, setup: Setup) -> None:
        self.case, self._setup = case, setup
        self.changed = False
        self.points: dict[tuple[int, int], Point] = {}  # by training and step
        self.roundings: dict[int, Rounding] = {}  # by training
        self._expected: Expected | None = None
        self._metric = case.metric()

    @property
    def expected(self) -> Expected:
        if self._expected is None:
            case = self.case
            if not case.started:
                case.started, case.pin = True, pinning.find(self._setup, case.name, case.hardware, case.rules)
                self._metric = case.metric()
            found = pinning.expected(self._setup, case.pin, case.rules)
            case.lost_baseline |= found is None
            self._expected = found or Expected(None, case.rules)
        return self._expected

    def read(self, line: Line) -> None:
        number, text, kinds = line
        case = self.case
        if _CHECKPOINT in kinds:
            checkpoints.read(case.checkpoints, text)
        if _CHECKER in kinds:
            self._begin_report(number)
        if case.report and not case.report.done:
            self._read_report(case.report, number, text)
        had_nan = case.log.curve.non_finite
        points = log.read(case.log, line, self._setup.settings.patterns, self._metric)
        self.changed |= case.log.curve.non_finite is not had_nan
        for point in points:
            if point.source.is_evaluation:
                continue
            if point.source.step is None:
                point.step = self.expected.step_of(point.step)
            elif point.source.numbering == "bar":
                point.step = self.expected.step_of_bar(point.step)
            self._add(point)

    def _add(self, point: Point) -> None:
        case = self.case
        if point.training != case.progress.training:
            case.progress = LiveComparison(point.training)
        if progress.add(case.progress, point, self.expected):
            self.changed |= bool(case.declared or case.pin or case.progress.widest is tally.Gap.NON_FINITE)
        self.points[point.training, point.step] = point
        self.roundings[point.training] = case.progress.rounding

    def _begin_report(self, number: int) -> None:
        case = self.case
        if case.report and case.report.outcome:
            case.reports = _within_room({file: _slim(one) for file, one in _all_reports(case).items()})
        case.report = CheckerRun(number, "", number)

    def _read_report(self, report: CheckerRun, number: int, text: bytes) -> None:
        if listed := checker.read(report, number, text):
            report.values = tally.tallied(report.values, [listed], _NO_BASELINE)
            if not self.case.progress.training:  # the training's own output went to a file
                source = LossRecord(listed[1], "", (NamePriority.MAIN, 0), listed[0])
                quoted = text[:200].decode(errors="replace").strip()
                self._add(Point(0, *listed, number, quoted, source, rounding=as_printed(repr(listed[1]))))
        self.changed |= bool(report.outcome)


def _slim(checked: Checked) -> Checked:
    return checked if len(checked.check.observed) <= _KEPT_PER_REPORT else checked.without_values()


def _within_room(reports: dict[str, Checked]) -> dict[str, Checked]:
    kept = trimmed(reports, _MAX_REPORTS_BYTES, Checked.without_excerpt, drop, worth=Checked.gravity)
    if lost := [one for file, one in reports.items() if file not in kept and not one.check.passed]:
        kept[FURTHER_CASES] = lost[0].stand_in()
    return kept


def checks(case: Case, setup: Setup, final: bool) -> list[Checked]:
    """A stored baseline comes first, then the checker. A case that nobody expects is checked for NaN."""
    printed, went_nan = case.progress.last is not None, _non_finite(case) is not None
    if not case.rules.check:
        return []
    if case.pin is None or not printed:
        if reports := list(_all_reports(case).values()):
            return [structs.replace(one, check=structs.replace(one.check, final=final)) for one in reports]
        if not (went_nan or (case.declared and printed) or (case.pin and case.log.unreadable and final)):
            return []
    return [compared(case, setup, final)]


def compared(case: Case, setup: Setup, final: bool) -> Checked:
    pin, done = case.pin, case.progress
    expected = None if case.lost_baseline else pinning.expected(setup, pin, case.rules)
    expected = expected or Expected(None, case.rules)
    training = case.log.curve.training
    counted = training.count if training and training.first.step is None else 0
    check = tally.concluded(_blank(case, final), done.tally(expected), expected, counted)
    check = offsets.explained(check, offsets.found(done.shifts, done.rounding, expected, final))
    if training and training.others and check.verdict != "non_finite":
        check = structs.replace(check, verdict="incomplete", other_metrics=tuple(training.others))
    if final and training and check.verdict != "non_finite" and training.contradicted:
        check = structs.replace(check, verdict="incomplete", contradicted=True)
    if done.last is None:
        check = structs.replace(check, unreadable=case.log.unreadable)
    if check.verdict != "non_finite" and (nan := _non_finite(case)):
        check = structs.replace(check, verdict="non_finite", first_non_finite=nan.step)
    if (report := case.report) and report.outcome not in ("", "passed"):
        check = structs.replace(check, checker_failed=done.last is None or done.last.line <= report.last_line)
    if pin and pin.key == EVERY_CASE:
        check = structs.replace(check, source="file")
    elif pin:
        check = structs.replace(
            check,
            baseline_branch=pin.branch,
            baseline_version=pin.version,
            equals_version=pinning.equal_earlier_version(setup, pin, check, case.rules),
        )
    quote = _evidence(check, case) or Quote(0, "")
    early_rank = training is not None and training.count < 2 and bool(training.rank)
    return Checked(
        case.section,
        structs.replace(check, line=quote.line),
        quote.text,
        tentative=not final and (early_rank or bool(setup.stream.rank)),
    )


def _non_finite(case: Case) -> NonFinite | None:
    """The first in the checked training, or else in anything else that the step printed."""
    if not (quotes := case.progress.non_finite):
        return case.log.curve.non_finite
    step = min(quotes)
    return NonFinite(step, quotes[step].line, quotes[step].text)


def _evidence(check: LossCheck, case: Case) -> Quote | NonFinite | None:
    done = case.progress
    if check.verdict == "non_finite" and (nan := _non_finite(case)):
        return nan
    if check.first_mismatch is not None and check.verdict in ("diverged", "drift"):
        return done.mismatches.get(check.first_mismatch, done.last)
    return done.last


def _blank(case: Case, final: bool) -> LossCheck:
    paths, training = case.checkpoints, case.log.curve.training
    return LossCheck(
        step=case.step,
        case=case.name,
        hardware=case.hardware,
        verdict="no_baseline",
        final=final,
        metric=training.first.metric if training and case.progress.training else "",
        rounding=case.progress.rounding,
        training=case.progress.training,
        earlier_trainings=case.log.curve.earlier,
        loaded_checkpoint=paths.loaded or paths.to_load,
        saved_checkpoint=paths.saved or paths.to_save,
    )


def _all_reports(case: Case) -> dict[str, Checked]:
    """A second run against the same file is a retry, and replaces the first. Another file is another case."""
    report, reports = case.report, dict(case.reports)
    if report is None or not report.outcome:
        return reports
    file = report.baseline_file
    check = _blank(case, final=True)
    if file in reports:
        check = structs.replace(check, case=reports[file].check.case)
    elif reports:
        stem = PurePosixPath(file).stem.removesuffix("_gt_loss") or f"line {report.line}"
        check = structs.replace(check, case=f"{case.name} / {stem}")
    check = checker.concluded(check, report, case.rules)
    if nan := _non_finite(case):  # the checker skips lines with `nan`, or looks at one step only
        check = structs.replace(check, verdict="non_finite", first_non_finite=nan.step)
    elif check.verdict in PASSING and case.progress.training:
        check = _as_far_as_printed(check, case.progress)
    lines = (report.first_line or report.line, report.last_line)
    reports[file] = Checked(case.section, check, report.text, lines, tuple(report.excerpt))
    return reports


def _as_far_as_printed(check: LossCheck, done: LiveComparison) -> LossCheck:
    """The checker reads the log too, and so sees no more digits than we do."""
    own = done.tally(Expected(None, Comparison(atol=check.atol, rtol=check.rtol)))
    if check.verdict == "identical" and own.resolution > FINE:
        check = structs.replace(check, verdict="equal_as_printed")
    return structs.replace(check, resolution=own.resolution, too_coarse="run" if own.coarse_run else "")
