"""The comment's account of losses: what needs a look in the open, and mere drift folded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from firstfault.core.findings import Language
from firstfault.core.losses import LossCheck
from firstfault.streams.report.comment import approval_phrases as tell
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment import phrases as say
from firstfault.streams.report.summary.labels import LOSS_VERDICTS
from firstfault.streams.report.summary.losses import failing_losses
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.views import JobView, LossView

FOLDED_ROWS_PER_OPEN_ROW = 6

_CAUSES = {"this_change": say.MOVED_BY_CHANGE, "base": say.MOVED_ON_BASE, "stale_branch": say.MOVED_BASELINE}


class LossSection(NamedTuple):
    shown: Sequence[str] = ()
    folded: Sequence[str] = ()


def section(jobs: Sequence[JobView], language: Language, rows: int, *, advise: bool) -> LossSection:
    """`advise` is false where the gate has already settled what to do."""
    notable, drifting = failing_losses(jobs)
    if not (notable or drifting):
        return LossSection()
    shown = _open_table(notable, language, rows) if notable else []
    shown.append(say.SENTENCE_SEPARATOR(language).join(_sentences(notable, drifting, language, advise)))
    folded = []
    if drifting:
        body = "\n\n".join(_drift_table(drifting, language, rows * FOLDED_ROWS_PER_OPEN_ROW))
        folded.append(md.fold(say.DRIFT_FOLD(language, n=len(drifting)), body))
    return LossSection([block for block in shown if block], folded)


def caveat(check: LossCheck, language: Language) -> str:
    """What a check's verdict does not say by itself, as plain text."""
    if check.step_offset:
        return tell.STEP_OFFSET(language, n=f"{check.step_offset:+d}")
    if check.other_metrics:
        return tell.SEVERAL_LOSSES(language)
    notes = [tell.EARLIER_TRAININGS(language)] if check.earlier_trainings else []
    if check.verdict != "non_finite" and (check.too_coarse or check.verdict == "equal_as_printed"):
        notes.append(tell.ROUNDED[check.too_coarse](language, size=f"{check.resolution:.2g}"))
    return "; ".join(notes)


def _sentences(
    notable: Sequence[LossView], drifting: Sequence[LossView], language: Language, advise: bool
) -> Iterator[str]:
    losses = [*notable, *drifting]
    if drifting:
        phrase = say.LOSS_REST if notable else say.LOSS_LARGEST
        yield phrase(language, n=len(drifting), most=_size(drifting[0].check.max_abs_diff))
    for cause, phrase in _CAUSES.items():
        if moved := [loss.check.case for loss in losses if loss.cause == cause]:
            yield phrase(language, cases=_name_cases(moved, len(losses), language))
    if not all(loss.check.final for loss in losses):
        yield say.LOSS_SO_FAR(language)
    elif advise and any(
        x.cause in ("this_change", "unknown") and x.check.verdict in ("drift", "diverged") for x in losses
    ):
        yield (say.REVIEW_LOSSES if notable else say.REVIEW_DRIFT)(language)


def _name_cases(cases: Sequence[str], total: int, language: Language) -> str:
    if len(cases) <= 3:
        return say.LIST_SEPARATOR(language).join(md.code(case, 60) for case in cases)
    return say.EVERY_CASE(language) if len(cases) == total else say.CASE_COUNT(language, n=len(cases))


def _open_table(losses: Sequence[LossView], language: Language, limit: int) -> list[str]:
    def cells(loss: LossView) -> list[str]:
        label = LOSS_VERDICTS[loss.check.verdict].say(language)
        story = [f"**{label[0].upper()}{label[1:]}**", _story(loss.check, language), *_notes(loss, language)]
        return [*_names(loss), "<br>".join(filter(None, story)), *sizes(loss.check)]

    header = (say.CASE, say.HARDWARE, say.WHAT_HAPPENED, say.ABS_DIFF, say.REL_DIFF)
    return _table(header, [cells(loss) for loss in losses], language, limit)


def _drift_table(losses: Sequence[LossView], language: Language, limit: int) -> list[str]:
    header = [say.CASE, say.HARDWARE, say.ABS_DIFF, say.REL_DIFF, say.STEPS_OFF]
    rows = [[*_names(x), *sizes(x.check), f"{x.check.mismatched}/{x.check.compared}"] for x in losses]
    notes = [say.LIST_SEPARATOR(language).join(_notes(loss, language)) for loss in losses]
    if any(notes):
        header.append(say.NOTE)
        rows = [[*row, note] for row, note in zip(rows, notes, strict=True)]
    return _table(header, rows, language, limit)


def _table(header: Sequence[Phrase], rows: list[list[str]], language: Language, limit: int) -> list[str]:
    more = [say.MORE_ROWS(language, n=len(rows) - limit)] if len(rows) > limit else []
    return [md.table([phrase(language) for phrase in header], rows[:limit]), *more]


def _names(loss: LossView) -> list[str]:
    check = loss.check
    metric = f" ({md.code(check.metric, 60)})" if check.metric else ""
    return [md.link(md.code(check.case, 80), loss.url) + metric, md.code(check.hardware, 80)]


def sizes(check: LossCheck) -> list[str]:
    if not check.max_abs_diff:
        return ["–", "–"]
    relative = f"{check.max_rel_diff:.1%}" if check.max_rel_diff >= 0.001 else _size(check.max_rel_diff)
    return [_size(check.max_abs_diff), relative]


def _size(value: float) -> str:
    return f"{value:.3g}" if value >= 0.001 else f"{value:.1e}"


def _story(check: LossCheck, language: Language) -> str:
    if check.first_non_finite is not None:
        return say.NOT_FINITE_AT(language, step=check.first_non_finite)
    if check.verdict == "no_baseline":
        return say.NOTHING_TO_COMPARE(language)
    if check.step_offset or check.other_metrics:
        return caveat(check, language)
    if check.verdict == "incomplete":
        return say.STOPPED_SHORT(language, n=check.missing) if check.missing else ""
    parts = []
    if None not in (check.worst_step, check.worst_observed, check.worst_baseline):
        observed, baseline = repr(check.worst_observed), repr(check.worst_baseline)
        parts.append(say.VALUES_AT(language, observed=observed, baseline=baseline, step=check.worst_step))
    if check.first_mismatch not in (None, check.worst_step):
        parts.append(say.FROM_STEP(language, step=check.first_mismatch))
    return "<br>".join(parts)


def _notes(loss: LossView, language: Language) -> Iterator[str]:
    check = loss.check
    if loss.follows and check.verdict in ("drift", "diverged"):
        yield say.FOLLOWS(language, case=md.code(loss.follows, 60))
    if check.atol or check.rtol:
        yield say.TOLERANCE(language, atol=f"{check.atol:g}", rtol=f"{check.rtol:g}")
    if check.baseline_version is not None:
        yield say.BASELINE_VERSION(language, n=check.baseline_version)
