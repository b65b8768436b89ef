"""The pull request comment: the verdict first, then what to do, with the evidence folded."""

from collections.abc import Sequence
from typing import NamedTuple

from firstfault.core.events.bisection import CulpritConfirmed
from firstfault.core.findings import Language
from firstfault.streams.report.change.known import NO_CHANGE, ShownChange
from firstfault.streams.report.comment import approval, blame, failures, losses
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment import phrases as say
from firstfault.streams.report.comment.change import changed_lines, model_guess
from firstfault.streams.report.comment.culprit import BEFORE_MERGE, culprit_blocks
from firstfault.streams.report.comment.queue import OWN_COMMIT, QueueReport, opening
from firstfault.streams.report.comment.replies import Reply, reply_blocks
from firstfault.streams.report.gate.view import NO_GATE, GateView
from firstfault.streams.report.summary.headlines import (
    Headline,
    Standing,
    calm_headline,
    failure_headline,
    loss_headline,
)
from firstfault.streams.report.summary.labels import result_label
from firstfault.streams.report.summary.summary import MAX_EXCERPTS, MAX_PARTIAL, MAX_ROWS, Summary
from firstfault.streams.report.summary.versions import THAT_PASS, version_notes

MAX_BODY = 60_000  # GitHub takes 65,536 characters, and the sender adds its marker
NEVER_TOO_LONG = 16_000  # even to a server that counts bytes
_MARKS: dict[Standing, str] = {
    "failed": "❌",
    "warning": "⚠️",
    "waiting": "⏳",
    "undecided": "⚪",
    "passed": "✅",
}


class Room(NamedTuple):
    rows: int
    excerpts: int


ROOMS = (Room(MAX_ROWS, MAX_EXCERPTS), Room(rows=10, excerpts=0), Room(rows=1, excerpts=0))


def comment_bodies(
    jobs: Summary,
    sha: str,
    languages: Sequence[Language],
    gate: GateView = NO_GATE,
    replies: Sequence[Reply] = (),
    queue: QueueReport | None = None,
    change: ShownChange = NO_CHANGE,
    culprit: CulpritConfirmed | None = None,
) -> tuple[str, ...]:
    """Return the fullest text that fits, then shorter ones if it could still be refused."""
    first, *others = languages

    def blocks(language: Language, room: Room) -> list[str]:
        own = _blocks(jobs, gate, language, room, change)
        if culprit:
            before_merge = [f"## {BEFORE_MERGE.say(language)}", *own] if jobs.results else []
            own = [*culprit_blocks(culprit, language), *before_merge]
        return [*_queue_blocks(queue, language, room), *own, *reply_blocks(replies, language)]

    def body(room: Room) -> str:
        brief = room._replace(excerpts=0)
        folded = (md.fold(say.LANGUAGE_NAME(other), "\n\n".join(blocks(other, brief))) for other in others)
        return "\n\n".join([*blocks(first, room), *folded, _footer(jobs, sha, first)])

    texts = []
    for room in ROOMS:
        texts.append(body(room))
        if len(texts[-1]) <= NEVER_TOO_LONG:
            break
    return tuple(text for text in dict.fromkeys(texts) if len(text) <= MAX_BODY)


def _queue_blocks(queue: QueueReport | None, language: Language, room: Room) -> list[str]:
    if not (queue and queue.failed):
        return []
    jobs = queue.summary()
    # No approval can be given to a queue's commit, so none is advised.
    details = _blocks(jobs, GateView(phase="closed"), language, room) if jobs.failing else []
    return [*opening(queue, language), *details, f"## {OWN_COMMIT(language)}"]


def _blocks(
    jobs: Summary, gate: GateView, language: Language, room: Room, change: ShownChange = NO_CHANGE
) -> list[str]:
    faults = jobs.faults()
    blocks: list[str] = []
    shown_by_reruns = blame.reruns(jobs, language)
    if failed := failure_headline(jobs, language):
        blocks += [
            f"### {_marked(failed)}",
            *(failures.lead(faults[0], language) if faults else []),
            *(changed_lines(faults[: room.rows], change.diff, language) if room.excerpts else []),
            *model_guess(change, language),
            *_versions(jobs, language),
            *shown_by_reruns,
            *failures.table(faults, jobs, language, room.rows),
            *failures.evidence(faults, jobs.shown, language, room.excerpts),
        ]
    undecided = gate.phase in ("unknown", "waiting", "approval") and not gate.merged
    numbers = losses.section(jobs.shown, language, room.rows, advise=undecided)
    headline = approval.headline(gate, language) or _marked(loss_headline(jobs, language))
    if not (headline or blocks):
        headline = approval.calm_headline(gate, language) or _marked(calm_headline(jobs, language))
    return [
        *blocks,
        *([f"### {headline}"] if headline else []),
        *numbers.shown,
        *([] if blocks else [*model_guess(change, language), *_versions(jobs, language)]),
        *approval.summary(gate, language),
        *numbers.folded,
        *approval.covered(gate, language, room.rows * losses.FOLDED_ROWS_PER_OPEN_ROW),
        *([] if blocks else shown_by_reruns),
        *_notes(jobs, language),
    ]


def _marked(headline: Headline | None) -> str:
    return f"{_MARKS[headline.standing]} {md.prose(headline.words, 80)}" if headline else ""


def _versions(jobs: Summary, language: Language) -> list[str]:
    return [
        md.prose(words, 300) + (f" {md.link(THAT_PASS(language), url)}" if url else "")
        for words, url in version_notes(jobs, language)
    ]


def _notes(jobs: Summary, language: Language) -> list[str]:
    partial = [md.code(job.name, 80) for job in jobs.shown if job.partial and job.result != "success"]
    names = say.LIST_SEPARATOR(language).join(partial[:MAX_PARTIAL])
    return [
        *([say.PARTIAL(language, jobs=names)] if partial else []),
        *([say.UNREAD(language, what=_unread(jobs, language))] if jobs.unread else []),
        *([say.MORE_LOSSES(language, n=jobs.losses)] if jobs.unshown_losses else []),
        *([say.INCOMPLETE(language)] if jobs.incomplete else []),
    ]


def _unread(jobs: Summary, language: Language) -> str:
    listed, named = say.LIST_SEPARATOR(language).join, [job for job in jobs.shown if job.unread][:MAX_PARTIAL]
    parts = [f"{md.code(job.name, 80)} ({listed(md.code(one, 80) for one in job.unread)})" for job in named]
    more = jobs.unread - sum(job.copies for job in named)
    return listed([*parts, *([say.ALSO_IN(language, n=more)] if more else [])])


def _footer(jobs: Summary, sha: str, language: Language) -> str:
    facts = [say.COMMIT(language, sha=md.code(sha[:7]))] if sha else []
    for run in jobs.runs:
        name = md.code(run.workflow, 60) or say.UNNAMED_RUN(language, id=md.code(run.id, 40))
        facts.append(say.RUN(language, run=name, n=run.attempt))
    # Counts wait for the end: a comment edited for each job that passes would use up GitHub's limits.
    if jobs.results and not jobs.running:
        results = sorted(jobs.results.items())
        counts = (say.COUNT(language, n=n, result=result_label(result, language)) for result, n in results)
        facts.append(say.LIST_SEPARATOR(language).join(counts))
    footer = " · ".join([*facts, say.EDITED(language)])
    if jobs.explained or jobs.losses:
        footer = f"{say.ASK_FOR_VOTES(language)}<br>{footer}"
    return f"<sub>{footer}</sub>"
