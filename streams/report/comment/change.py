"""The comment's account of how the change bears on the failures: lines of the diff, and a model's guess."""

from collections.abc import Sequence
from urllib.parse import quote

from firstfault.core.events.pull_requests import PullRequestDiff
from firstfault.core.findings import Language
from firstfault.streams.report.change.known import ShownChange
from firstfault.streams.report.change.places import ChangedPlace, changed_place
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.summary.faults import Fault
from firstfault.streams.report.summary.phrase import Phrase

MAX_PLACES = 3
AROUND = 4  # so that a line of a hunk's context reaches the edit

CERTAIN = Phrase(
    "The failure in {step} involves {place}, in a part that this pull request changes:",
    "{step} 的失败涉及 {place}，位于本 PR 改动的代码段：",
)
LIKELY = Phrase(
    "The failure in {step} may involve {place}, in a part that this pull request changes. "
    "The log says line {n}, but may count the lines of a merge with the base branch:",
    "{step} 的失败可能涉及 {place}，位于本 PR 改动的代码段。"
    "日志给出第 {n} 行，但行号可能来自与基线分支合并后的文件：",
)
BY_A_MODEL = Phrase(
    "🤖 **A language model's guess** ({model}), which may be wrong and decides nothing: {text}",
    "🤖 **语言模型的推测**（{model}），可能有误，不影响任何结论：{text}",
)


def changed_lines(faults: Sequence[Fault], diff: PullRequestDiff | None, language: Language) -> list[str]:
    if diff is None:
        return []
    blocks: dict[tuple[str, int], str] = {}
    for fault in faults:
        if len(blocks) < MAX_PLACES and (place := changed_place(fault.finding, diff.hunks)):
            step = fault.finding.step or fault.places[0].job.name
            blocks.setdefault((place.hunk.path, place.line), _block(place, step, diff, language))
    return list(blocks.values())


def model_guess(change: ShownChange, language: Language) -> list[str]:
    answer = change.answers.get(language)
    return (
        [BY_A_MODEL(language, model=md.code(answer.model, 80), text=md.prose(answer.text))] if answer else []
    )


def _block(place: ChangedPlace, step: str, diff: PullRequestDiff, language: Language) -> str:
    path, repo = place.hunk.path, diff.repo
    url = f"https://{repo.host}/{repo.name}/blob/{diff.head}/{quote(path)}#L{place.line}"
    sentence = (CERTAIN if place.certain else LIKELY)(
        language,
        step=md.code(step, 80),
        place=md.link(md.code(f"{path}:{place.line}"), url),
        n=place.logged_line,
    )
    rows = (
        f"{row}  ◀" if place.certain and row.number == place.line else str(row) for row in place.rows(AROUND)
    )
    return f"{sentence}\n\n{md.fence(rows, 'diff')}"
