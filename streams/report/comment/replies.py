"""The comment's answer to each command whose effect, or lack of one, it does not show anyway."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple, get_args

from firstfault.core.events.feedback import Correction
from firstfault.core.findings import Blame, Language
from firstfault.streams.report.commands.parser import (
    VERBS,
    AcceptCommand,
    FullRunCommand,
    OverrideCommand,
    UnknownCommand,
    categories,
    first_word,
    parse_command,
)
from firstfault.streams.report.commands.recent import TypedComment
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment.phrases import SENTENCE_SEPARATOR
from firstfault.streams.report.gate.view import GateView
from firstfault.streams.report.summary.phrase import Phrase

MAX_REPLIES = 10

TO = Phrase("💬 To {author}:", "💬 回复 {author}：")
GUESS = Phrase("Did you mean {word}?", "是否想输入 {word}？")
MORE = Phrase("💬 {n} more commands went wrong.", "💬 另有 {n} 条命令有误。")
NO_VERB = Phrase(
    "a command must follow `/firstfault`: `wrong`, `accept`, `override` or `full-run`.",
    "`/firstfault` 后须跟命令：`wrong`、`accept`、`override` 或 `full-run`。",
)
UNKNOWN_VERB = Phrase(
    "{word} is not a command. The commands are `wrong`, `accept`, `override` and `full-run`.",
    "没有 {word} 这个命令，可用的命令有 `wrong`、`accept`、`override` 和 `full-run`。",
)
FULL_RUN = Phrase(
    "a diverged loss no longer stops this pull request's jobs. Push, or rerun any that was stopped.",
    "此 PR 的任务不会再因 loss 偏离而被终止。请推送新提交，或重跑已被终止的任务。",
)
NO_FINDING = Phrase(
    "your correction was not counted, as it names no finding. The ids are under “Evidence”.",
    "纠正未被记录，因为缺少编号。编号见“日志片段”。",
)
UNKNOWN_FINDING = Phrase(
    "your correction was not counted, as no finding has the id {word}. The ids are under “Evidence”.",
    "纠正未被记录，因为没有编号 {word}。编号见“日志片段”。",
)
UNKNOWN_LABEL = Phrase(
    "your correction was counted, but {word} is no category or blame, so it went into the note.",
    "纠正已记录，但 {word} 不是类别或归因，已记入备注。",
)
NO_OPEN_GATE = Phrase(
    "{word} had no effect, as this pull request is closed or has no gate.",
    "{word} 未生效，因为此 PR 已关闭或没有门禁。",
)
UNKNOWN_CASE = Phrase(
    "{word} had no effect, as it names no diverged case.", "{word} 未生效，因为未指明发散的用例。"
)
NOT_ACCEPTED = Phrase(
    "{word} had no effect. A member of a group that approves losses, other than the author, must type it "
    "after this comment has shown the numbers.",
    "{word} 未生效。须由作者以外、可批准 loss 的小组成员在本评论给出数值后输入。",
)
NOT_OVERRIDDEN = Phrase(
    "{word} had no effect. One of the gate's administrators must type it after the last push.",
    "{word} 未生效。须由门禁管理员在最后一次推送后输入。",
)


class ReplyWords(NamedTuple):
    phrase: Phrase
    word: str = ""
    meant: str = ""  # a guess


Reply = tuple[str, ReplyWords]  # to whom, and what


def replies_to(comments: Iterable[TypedComment], findings: Collection[str], gate: GateView) -> list[Reply]:
    answers = ((one.author, _answer(text, findings, gate)) for one in comments for text in one.commands)
    return [(author, answer) for author, answer in answers if answer]


def reply_blocks(replies: Sequence[Reply], language: Language) -> list[str]:
    blocks = [_block(author, answer, language) for author, answer in replies[:MAX_REPLIES]]
    return [*blocks, MORE(language, n=len(replies) - MAX_REPLIES)] if replies[MAX_REPLIES:] else blocks


def _answer(text: str, findings: Collection[str], gate: GateView) -> ReplyWords | None:
    """Whether a gate's command took effect is read from the gate's own decision."""
    match command := parse_command(text):
        case UnknownCommand(verb):
            return ReplyWords(UNKNOWN_VERB, verb, _nearest(verb, VERBS)) if verb else ReplyWords(NO_VERB)
        case FullRunCommand():
            return ReplyWords(FULL_RUN)
        case Correction():
            return _answer_correction(command, findings)
        case AcceptCommand() | OverrideCommand() if gate.merged or gate.phase in ("unknown", "closed"):
            return ReplyWords(NO_OPEN_GATE, first_word(text)[0])
        case AcceptCommand():
            return _answer_acceptance(command, text, gate)
    return None if gate.override or gate.waived else ReplyWords(NOT_OVERRIDDEN, "override")


def _answer_correction(correction: Correction, findings: Collection[str]) -> ReplyWords | None:
    if not correction.finding:
        return ReplyWords(NO_FINDING)
    if correction.finding not in findings:
        return ReplyWords(UNKNOWN_FINDING, correction.finding, _nearest(correction.finding, findings))
    word = first_word(correction.note)[0]
    meant = _nearest(word, [*categories(), *get_args(Blame)], cutoff=0.8)
    is_labelled = correction.category or correction.blame
    return ReplyWords(UNKNOWN_LABEL, word, meant) if meant and not is_labelled else None


def _answer_acceptance(command: AcceptCommand, text: str, gate: GateView) -> ReplyWords | None:
    diverged = gate.standing("diverged")
    if named := [case for case in diverged if command.names(case.case, case.hardware)]:
        return ReplyWords(NOT_ACCEPTED, text) if any(case.unaccepted for case in named) else None
    names = [name for case in diverged for name in (case.case, f"{case.case} on {case.hardware}")]
    return ReplyWords(UNKNOWN_CASE, text, _nearest(command.case, names, cutoff=0) if command.case else "")


def _nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    return next(iter(get_close_matches(word, list(known), 1, cutoff)), "")


def _block(author: str, answer: ReplyWords, language: Language) -> str:
    sentences = [
        TO(language, author=md.code(author, 40)),
        answer.phrase(language, word=md.code(answer.word, 60)),
        *([GUESS(language, word=md.code(answer.meant))] if answer.meant else []),
    ]
    return SENTENCE_SEPARATOR(language).join(sentences)
