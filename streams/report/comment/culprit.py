"""What a merged pull request is told when a search has confirmed one of its commits."""

from firstfault.core.events.bisection import CulpritConfirmed
from firstfault.core.findings import Language
from firstfault.streams.history.bisection_wording import (
    answer_words,
    tested_words,
)
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.summary.phrase import Phrase

BEFORE_MERGE = Phrase("Before the merge", "合入之前")
_HEADLINE = Phrase(
    "❌ This change caused the trouble in {job} on {branch}", "❌ 此改动导致了 {branch} 上 {job} 的问题"
)
_NEXT = Phrase(
    "Nothing was reverted. The incident is {incident}.", "没有回滚任何提交。问题编号为 {incident}。"
)
_COMMIT, _RUNS = Phrase("Commit", "提交"), Phrase("Its runs", "运行结果")


def culprit_blocks(news: CulpritConfirmed, language: Language) -> list[str]:
    answer = news.answer
    rows = (
        (md.code(one.sha[:10]), md.link(md.text(tested_words(one).say(language)), one.url))
        for one in answer.evidence
    )
    return [
        "### " + _HEADLINE(language, job=md.code(news.job), branch=md.code(news.branch)),
        " ".join(md.prose(sentence.say(language)) for sentence in answer_words(answer)),
        md.table([_COMMIT(language), _RUNS(language)], rows),
        _NEXT(language, incident=md.code(news.incident)),
    ]
