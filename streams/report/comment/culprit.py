"""What a merged pull request is told when a search has confirmed one of its commits."""

from firstfault.core.events.bisection import CulpritConfirmed
from firstfault.core.findings import Language, Words
from firstfault.streams.history.bisection_wording import conclusion, difference_words, tested_words
from firstfault.streams.report.comment import markdown as md

BEFORE_MERGE = Words("Before the merge", "合入之前")
_HEADLINE = Words(
    "❌ This change caused the trouble in {job} on {branch}", "❌ 此改动导致了 {branch} 上 {job} 的问题"
)
_NEXT = Words(
    "Nothing was reverted. The incident is {incident}.", "没有回滚任何提交。问题编号为 {incident}。"
)
_COMMIT, _RUNS = Words("Commit", "提交"), Words("Its runs", "运行结果")


def culprit_blocks(news: CulpritConfirmed, language: Language) -> list[str]:
    answer = news.answer
    sentences = [*([difference_words(answer.difference)] if answer.difference else []), conclusion(answer)]
    rows = (
        (md.code(one.sha[:10]), md.link(md.text(tested_words(one).say(language)), one.url))
        for one in answer.evidence
    )
    return [
        "### " + _HEADLINE.say(language).format(job=md.code(news.job), branch=md.code(news.branch)),
        " ".join(md.prose(sentence.say(language)) for sentence in sentences),
        md.table([_COMMIT.say(language), _RUNS.say(language)], rows),
        _NEXT.say(language).format(incident=md.code(news.incident)),
    ]
