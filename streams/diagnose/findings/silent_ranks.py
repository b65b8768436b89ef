"""Ranks that the launcher names as the first to fail, although they raised nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from firstfault.core.findings import Words
from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.findings.classification import Classification
from firstfault.streams.diagnose.findings.exit_codes import decode_exit, signal_of
from firstfault.streams.diagnose.findings.ranks import TELLING_SCORE
from firstfault.streams.diagnose.findings.signatures import message_of, normalise
from firstfault.streams.diagnose.findings.surroundings import SectionContext
from firstfault.streams.diagnose.findings.wording import joined
from firstfault.streams.diagnose.ranking.suspect import Suspect, lone_line
from firstfault.streams.diagnose.rules.rule import Wording

Explained = tuple[Suspect, Classification]

_LAST_WORDS = Wording("Its last line seems to be {message}.", "它的最后一行输出可能是 {message}。")
_ADVICE = Words(
    "Find the call to `exit` that only this rank reached, and what differs in its data or settings.",
    "请找到只有该 rank 执行到的 `exit` 调用，并检查它的数据或配置有何不同。",
)


def silent_death(section: int, context: SectionContext, found: Sequence[Explained]) -> Explained | None:
    """`found` is what the ranker has of this section, best first."""
    death = context.death
    if death is None or not death.code:
        return None
    if death.code < 0:
        if signal_of(death.code) in (None, "SIGTERM"):
            return None
        why = "the launcher reports that this rank died of a signal"
        meaning = replace(
            decode_exit(death.code), rule="launcher.signal", strength="symptom", line=death.line
        )
        return lone_line(section, death.line, death.text, 0.0, why), meaning
    # Paddle's launcher repeats the rank's log, and a rank that is waited for has not exited.
    waited = any(meaning.rule == "victim.collective_timeout" for _, meaning in found)
    if death.mirrors_rank_0 or waited or context.may_have_raised(death.rank):
        return None
    why = "the launcher reports that this rank exited first"
    complaints = (
        suspect
        for suspect, meaning in found
        if not meaning.rule
        and suspect.score >= TELLING_SCORE
        and context.training_line < suspect.line < death.line
    )
    suspect = next(complaints, None) or lone_line(
        section, *(context.last_words or (death.line, death.text)), 0.0, why
    )
    message = "" if suspect.line == death.line else message_of(suspect.text)
    exited = Words(
        f"Rank {death.rank} exited first, with status {death.code} and no traceback.",
        f"rank {death.rank} 最先退出，退出码为 {death.code}，且没有打印调用栈。",
    )
    return suspect, Classification(
        category="unknown",
        signature=short_hash("launcher.exit", death.code, normalise(message)),
        generic=not message,
        cause=joined(exited, _LAST_WORDS.fill({"message": message}) if message else None),
        advice=_ADVICE,
        rule="launcher.exit",
        strength="symptom",
        line=suspect.line,
    )
