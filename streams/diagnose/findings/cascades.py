"""Steps that failed for want of what an earlier failed step should have written."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath

from msgspec.structs import replace

from firstfault.core.findings import Finding, Words, as_code
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings.traces import SectionTrace
from firstfault.streams.diagnose.findings.wording import category_cause, joined
from firstfault.streams.diagnose.rules.categories import MACHINE_FAULTS, RESULT_CHECKS
from firstfault.streams.diagnose.rules.ruleset import builtin_rules

# No missing file leads to these.
_INDEPENDENT = MACHINE_FAULTS | RESULT_CHECKS | {"runner_lost", "merge_conflict", "lint"}
# Writing somewhere under one of these says nothing about the other files there.
_SHARED_FOLDERS = frozenset(
    {"/", "tmp", "workspace", "work", "root", "home", "data", "mnt", "src", "builds", "~"}
)
_MISSING = lazy_regex(
    r"(?i)not (?:be )?found|no such|(?:not|n't) (?:exist|find|load|open|a (?:local|valid|dir|file))|missing"
    r"|(?:unable|failed) to (?:find|load|open)|\bno .*\b(?:in|at|under)\b|is empty"
)
_PATH = lazy_regex(r"(?<![\w.~:/-])[\w.~-]*/[\w.~/@+=-]+")
# Hugging Face takes a folder that is not there for a model's name. Offline, it does not say which.
_HUB = lazy_regex(
    r"huggingface\.co/(?:api/models/)?([\w.-]+(?:/[\w.-]+)?)/(?:resolve|revision|tree)/"
    r"|(\S+) is not a local folder|LocalEntryNotFoundError|OfflineModeIsEnabled|We couldn.t connect to"
)


def link_cascades(
    findings: Sequence[Finding],
    order: Sequence[str],
    sections: Sequence[SectionTrace],
    depends_on: Mapping[str, Sequence[str]],
) -> list[Finding]:
    """Mark knock-on findings. `findings` are best first, and `order` has the steps as they ran."""
    findings = list(findings)
    places: dict[str | None, list[int]] = {}  # of each step's root causes in `findings`
    for place, finding in enumerate(findings):
        if finding.role == "root_cause":
            places.setdefault(finding.step, []).append(place)
    roots: dict[str, str] = {}  # each step that broke off, and the step that is to blame for it
    for step in order:
        if step not in places or (first := findings[places[step][0]]).category in RESULT_CHECKS:
            continue
        link = _declared(first, depends_on.get(step, ()), roots) or _inferred(first, sections, roots)
        if link is None:
            roots[step] = step
            continue
        writer, evidence = link
        roots[step] = roots[writer]
        for place in places[step]:
            if findings[place].category not in _INDEPENDENT:
                findings[place] = _knock_on(findings[place], writer, evidence, root=roots[step])
    return findings


def _declared(first: Finding, needed: Sequence[str], roots: Mapping[str, str]) -> tuple[str, str] | None:
    if not needed or first.category in _INDEPENDENT or first.transient:
        return None
    return next(((step, "the settings declare the dependency") for step in roots if step in needed), None)


def _inferred(
    first: Finding, sections: Sequence[SectionTrace], roots: Mapping[str, str]
) -> tuple[str, str] | None:
    if first.category in _INDEPENDENT or not roots:
        return None
    wanted = _missed_paths(first.text)
    if asked := _HUB.search(first.text):
        inputs = tuple(path for own in sections if own.step == first.step for path in own.inputs)
        wanted = (name,) if (name := asked[1] or asked[2]) else inputs
    # The latest step that set out to write there is the one whose files were expected.
    for step in reversed(list(roots)):
        for written in (path for own in sections if own.step == step for path in own.outputs):
            if any(_provides(written, path) for path in wanted):
                return step, f"it was to write {written}"
    if first.rule == "ci.artifact_missing":
        return list(roots)[-1], "this step only collects what earlier steps write"
    return None


@lru_cache(maxsize=1024)  # a job's findings are concluded again for each of its verdicts
def _missed_paths(line: str) -> tuple[str, ...]:
    rule = builtin_rules().match(line)
    if path := rule and rule.captures(line).get("path"):
        return (path.rstrip(".,:"),)
    return tuple(path.rstrip(".") for path in _PATH.findall(line)) if _MISSING.search(line) else ()


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in PurePosixPath(path).parts if part != "..")


def _provides(written: str, wanted: str) -> bool:
    """Whether one path is the other or lies under it. Either may be relative to a folder we do not know."""
    made, needed = _parts(written), _parts(wanted)
    if _SHARED_FOLDERS.issuperset(made) or _SHARED_FOLDERS.issuperset(needed):
        return False
    for outer, inner in ((made, needed), (needed, made)):
        # `inner` starts somewhere inside `outer`, and they agree from there until one ends.
        for start in range(1 if inner[0] == "/" or outer[0] != "/" else len(outer)):
            pairs = list(zip(outer[start:], inner, strict=False))
            agree = all(fnmatchcase(a, b) or fnmatchcase(b, a) for a, b in pairs)
            if agree and not _SHARED_FOLDERS.issuperset(a for a, _ in pairs):
                return True
    return False


def _knock_on(finding: Finding, writer: str, evidence: str, *, root: str) -> Finding:
    needed, culprit = as_code(writer), as_code(root)
    cause = Words(
        f"This step needs files from {needed}, which failed before it could write them.",
        f"该步骤依赖 {needed} 的产物，而后者在写出产物之前就失败了。",
    )
    advice = Words(
        f"Fix {culprit} first; this step is likely to recover with it.",
        f"请先修复 {culprit}，该步骤通常会随之恢复，无需单独处理。",
    )
    if _HUB.search(finding.text) and finding.category != "checkpoint_missing":
        missing = category_cause("checkpoint_missing", {})
        finding = replace(finding, category="checkpoint_missing", cause=missing, transient=False)
    return replace(
        finding,
        role="knock_on",
        caused_by=root,
        cause=joined(finding.cause, cause),
        advice=advice,
        why=(*finding.why, f"knock-on of {writer}: {evidence}"),
    )
