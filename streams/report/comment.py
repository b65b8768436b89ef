"""The pull request comment: the verdict first, then what to do, with the evidence folded."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.findings import Language
from firstfault.streams.feedback.slips import Slip
from firstfault.streams.gate.view import GateView
from firstfault.streams.report import approval, blame, failures, losses
from firstfault.streams.report import markdown as md
from firstfault.streams.report import phrases as say
from firstfault.streams.report.faults import Place, group_faults
from firstfault.streams.report.labels import result_label
from firstfault.streams.report.replies import replies
from firstfault.streams.report.views import JobView, RerunView

MAX_BODY = 60_000  # GitHub takes 65,536 characters, and the sender adds its marker
MAX_RUNS_NAMED = 6
NO_GATE = GateView(phase="unknown")


class Room(NamedTuple):
    rows: int
    excerpts: int


ROOMS = (Room(rows=15, excerpts=8), Room(rows=10, excerpts=0), Room(rows=1, excerpts=0))


def comment_bodies(
    jobs: Sequence[JobView],
    sha: str,
    languages: Sequence[Language],
    gate: GateView = NO_GATE,
    reruns: Sequence[RerunView] = (),
    slips: Sequence[Slip] = (),
) -> tuple[str, ...]:
    """Return the fullest text that fits, then shorter ones."""
    bodies = dict.fromkeys(_body(jobs, gate, reruns, slips, sha, languages, room) for room in ROOMS)
    return tuple(body for body in bodies if len(body) <= MAX_BODY)


def _body(
    jobs: Sequence[JobView],
    gate: GateView,
    reruns: Sequence[RerunView],
    slips: Sequence[Slip],
    sha: str,
    languages: Sequence[Language],
    room: Room,
) -> str:
    first, *others = languages
    blocks = _blocks(jobs, gate, reruns, first, room) + replies(slips, first)
    for language in others:
        translated = _blocks(jobs, gate, reruns, language, room._replace(excerpts=0))
        translated += replies(slips, language)
        blocks.append(md.fold(say.LANGUAGE_NAME(language), "\n\n".join(translated)))
    return "\n\n".join([*blocks, _footer(jobs, sha, first)])


def _blocks(
    jobs: Sequence[JobView], gate: GateView, reruns: Sequence[RerunView], language: Language, room: Room
) -> list[str]:
    faults = group_faults(Place(job, problem) for job in jobs for problem in job.problems)
    unexplained = [job for job in jobs if job.failing and not (job.problems or job.losses)]
    blocks: list[str] = []
    shown_by_reruns = blame.reruns(reruns, language)
    if faults or unexplained:
        blocks += [
            f"### {failures.headline(faults, unexplained, jobs, language)}",
            *(failures.lead(faults[0], language) if faults else []),
            *shown_by_reruns,
            *failures.table(faults, unexplained, language, room.rows),
            *failures.evidence(faults, jobs, language, room.excerpts),
        ]
    undecided = gate.phase in ("unknown", "waiting", "approval") and not gate.merged
    numbers = losses.section(jobs, language, room.rows, advise=undecided)
    headline = approval.headline(gate, language) or numbers.headline
    if not (headline or blocks):
        headline = approval.calm_headline(gate, language) or _calm_headline(jobs, language)
    return [
        *blocks,
        *([f"### {headline}"] if headline else []),
        *numbers.shown,
        *approval.summary(gate, language),
        *numbers.folded,
        *approval.covered(gate, language, room.rows * losses.FOLDED_ROWS_PER_OPEN_ROW),
        *([] if blocks else shown_by_reruns),
        *_notes(jobs, language),
    ]


def _calm_headline(jobs: Sequence[JobView], language: Language) -> str:
    results = Counter(job.result for job in jobs if job.result != "skip")
    if results["running"] or not jobs:
        return say.NONE_SO_FAR(language)
    if results and results["success"] == results.total():
        return say.ALL_PASSED(language, n=results["success"])
    return say.NO_RESULT(language)


def _notes(jobs: Sequence[JobView], language: Language) -> list[str]:
    partial = [md.code(job.name, 80) for job in jobs if job.partial and job.result != "success"][:5]
    return [say.PARTIAL(language, jobs=say.LIST_SEPARATOR(language).join(partial))] if partial else []


def _footer(jobs: Sequence[JobView], sha: str, language: Language) -> str:
    facts = [say.COMMIT(language, sha=md.code(sha[:7]))] if sha else []
    attempts: dict[str, JobView] = {}
    for job in sorted(jobs, key=lambda job: -job.attempt):
        attempts.setdefault(job.run_id, job)
    for job in list(attempts.values())[:MAX_RUNS_NAMED]:
        run = md.code(job.workflow, 60) or say.UNNAMED_RUN(language, id=md.code(job.run_id, 40))
        facts.append(say.RUN(language, run=run, n=job.attempt))
    # Counts wait for the end: a comment edited for each job that passes would use up GitHub's limits.
    if jobs and all(job.result != "running" for job in jobs):
        results = sorted(Counter(job.result for job in jobs).items())
        counts = (say.COUNT(language, n=n, result=result_label(result, language)) for result, n in results)
        facts.append(say.LIST_SEPARATOR(language).join(counts))
    footer = " · ".join([*facts, say.EDITED(language)])
    if any(job.problems or job.losses for job in jobs):
        footer = f"{say.ASK_FOR_VOTES(language)}<br>{footer}"
    return f"<sub>{footer}</sub>"
