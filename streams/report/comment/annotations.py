"""What is shown on the lines at fault, by the Action and by an App's check run alike."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from firstfault.core.categories import category_label
from firstfault.core.diffs import Hunk
from firstfault.core.events.effects import MAX_ANNOTATIONS, Annotation, CheckRun
from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.findings import EXCUSES, Finding, Language, SourcePlace
from firstfault.core.identity import Repo
from firstfault.core.text.decoding import shorten
from firstfault.streams.diagnose.findings.places import in_checkout
from firstfault.streams.diagnose.rules.categories import DIAGNOSTICS
from firstfault.streams.report.change.files import repository_file
from firstfault.streams.report.change.places import changed_place
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment.blame import ANSWERS
from firstfault.streams.report.summary.faults import Fault
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.summary import Summary

MAX_TITLE = 200  # GitHub takes 255 characters
MAX_MESSAGE = 2_000  # and a runner 4,096

TITLE = Phrase("{n} errors annotated", "已标注 {n} 个错误", "1 error annotated")
SUMMARY = Phrase("The pull request's comment has the whole analysis.", "完整分析见 PR 评论。")

_OUTSIDE = re.compile(r"[/~<]|\w+:|\.\./")


def annotations(jobs: Summary, diff: PullRequestDiff | None, language: Language) -> list[Annotation]:
    """The most useful first, since few may be shown: errors, each fault's first, then the changed files'."""
    hunks = diff.hunks if diff else ()
    changed = {hunk.path for hunk in hunks}
    ranked = []
    for fault in jobs.faults():
        own = sorted(_of_fault(fault, hunks, language), key=lambda one: one.path not in changed)
        ranked += [
            ((one.level != "failure", n > 0, one.path not in changed), one) for n, one in enumerate(own)
        ]
    in_order = (one for _, one in sorted(ranked, key=lambda pair: pair[0]))
    return list(dict.fromkeys(in_order))[:MAX_ANNOTATIONS]


def check_run(
    repo: Repo, sha: str, jobs: Summary, diff: PullRequestDiff | None, language: Language
) -> CheckRun:
    found = tuple(annotations(jobs, diff, language))
    title = TITLE(language, n=sum(one.level == "failure" for one in found))
    return CheckRun(repo=repo, sha=sha, title=title, summary=SUMMARY(language), annotations=found)


def _of_fault(fault: Fault, hunks: Sequence[Hunk], language: Language) -> Iterator[Annotation]:
    """Jobs with the same first error may differ in their other diagnostics."""
    finding, changed = fault.finding, {hunk.path for hunk in hunks}
    title = _safe(category_label(finding.category, language), MAX_TITLE)

    def at(place: SourcePlace, text: str, excused: bool = False) -> Annotation:
        return Annotation(
            path=place.file,
            line=place.line or 1,
            level="notice" if excused else "failure",
            title=title,
            message=_safe(text, MAX_MESSAGE),
        )

    listed = dict.fromkeys(one for struck in fault.places for one in struck.problem.finding.diagnostics)
    is_among_them = listed and finding.category in DIAGNOSTICS
    if not is_among_them and (place := _place_of(finding, hunks)):
        yield at(place, _message(finding, language), finding.blame in EXCUSES)
    yield from (at(place, one.text) for one in listed if (place := _in_repository(one.place, changed)))


def _place_of(finding: Finding, hunks: Sequence[Hunk]) -> SourcePlace | None:
    """Of a stack, a changed line says most, then a changed file, then the innermost frame."""
    if edited := changed_place(finding, hunks):
        return SourcePlace(edited.hunk.path, edited.line)
    changed = {hunk.path for hunk in hunks}
    places = filter(None, (_in_repository(frame, changed) for frame in finding.own_code))
    return min(places, key=lambda place: place.file not in changed, default=None)


def _in_repository(logged: SourcePlace, changed: set[str]) -> SourcePlace | None:
    path = posixpath.normpath(in_checkout(logged.file))
    name = posixpath.basename(path)
    known = repository_file(path, (one for one in changed if one.endswith(name)))
    if known and known.certain:
        return SourcePlace(known.path, logged.line)
    return None if _OUTSIDE.match(path) or md.publishable(path) != path else SourcePlace(path, logged.line)


def _message(finding: Finding, language: Language) -> str:
    whose = [ANSWERS[finding.blame](language)] if finding.evidence else []
    advice = [] if finding.blame in EXCUSES else [finding.advice.say(language)]
    return "\n".join([finding.text.strip(), *whose, finding.cause.say(language), *advice]).strip()


def _safe(text: str, limit: int) -> str:
    return shorten(md.publishable(text), limit)
