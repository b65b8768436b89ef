"""What else changed: the versions in which failing jobs differ from their last pass."""

from typing import NamedTuple

from firstfault.core.findings import Language, as_code
from firstfault.core.versions import VersionChanges
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.summary import Summary

MAX_NOTES = 3

CHANGED = Phrase(
    "Also changed since {job} last passed: {changes}{more}.",
    "自 {job} 上次通过以来，还有这些变化：{changes}{more}。",
)
MORE = Phrase(", and {n} more", "，另有 {n} 项")
THAT_PASS = Phrase("That pass", "该次运行")
_SEPARATOR = Phrase(", ", "、")


class VersionNote(NamedTuple):
    words: str  # backticks mark code
    url: str


def version_notes(jobs: Summary, language: Language) -> list[VersionNote]:
    """Jobs with the same changes share the first one's note."""
    notes: dict[str, VersionNote] = {}
    for job in jobs.shown:
        if job.version_changes and job.failing and len(notes) < MAX_NOTES:
            note = VersionNote(_words(job.name, job.version_changes, language), job.version_changes.url)
            notes.setdefault(str(job.version_changes), note)
    return list(notes.values())


def _words(job: str, changes: VersionChanges, language: Language) -> str:
    return CHANGED(
        language,
        job=as_code(job),
        changes=_SEPARATOR(language).join(map(as_code, changes.listed)),
        more=MORE(language, n=changes.unlisted) if changes.unlisted else "",
    )
