"""`analyze`'s report for a terminal."""

import sys
from io import TextIOWrapper

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from firstfault.core.categories import category_label
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding, Language, excerpt_window
from firstfault.core.identity import FAILED
from firstfault.core.losses import PASSING, LossCheck
from firstfault.core.text.decoding import shorten
from firstfault.streams.report.comment.losses import caveat
from firstfault.streams.report.comment.markdown import publishable
from firstfault.streams.report.summary.headlines import Standing
from firstfault.streams.report.summary.labels import result_label
from firstfault.streams.report.summary.losses import loss_counts, severity
from firstfault.streams.report.summary.phrase import Phrase
from firstfault.streams.report.summary.run import RunSummary

EXCERPT_LINES = 14
MAX_TESTS = 10
MAX_GUESSES = 2
_COLOURS: dict[Standing, str] = {
    "failed": "red",
    "warning": "yellow",
    "waiting": "blue",
    "undecided": "default",
    "passed": "green",
}

KNOCK_ON = Phrase("knock-on of {step}", "由 {step} 连锁导致")
FORGIVEN = Phrase("forgiven: its step passed", "所在步骤已通过，不计为失败")
TRANSIENT = Phrase("a rerun may pass", "重跑可能通过")
REPRODUCE = Phrase("Reproduce: ", "复现：")
NEXT_STEP = Phrase("Next: ", "建议：")
ALSO = Phrase("Also", "其他线索")
FAILED_TESTS = Phrase("{n} failed tests", "{n} 个测试失败", "1 failed test")
LOSSES = Phrase("Losses", "Loss 对比")
PARTIAL = Phrase("some lines are missing", "部分日志缺失")
TRUNCATED = Phrase("not every failure is listed", "未列出全部失败")
UNREAD = Phrase("not read: {what}", "未读取：{what}")
LOSSES_FAIL = Phrase("but its losses fail their check", "但 Loss 检查未通过")
NOTHING_FOUND = Phrase("no error found", "未发现错误")


def print_report(summary: RunSummary, language: Language, explain: bool) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a log holds characters that not every locale has
    console = Console(highlight=False)
    for verdict in summary.jobs:
        console.print(_title(verdict, language), soft_wrap=True)
        for indent, line in _details(verdict, language, explain):
            # Wrapping would put line breaks into text that people copy or grep.
            wraps = console.is_terminal and not line.no_wrap
            console.print(
                Padding.indent(line, indent) if wraps else Text(" " * indent) + line, soft_wrap=not wraps
            )
        console.print()
    for note in summary.version_notes(language):
        console.print(_plain(note.words), soft_wrap=True)
    # It comes last, since that is what a terminal is left showing.
    for standing, words in summary.headlines(language):
        console.print(_plain(words, f"bold {_COLOURS[standing]}"), soft_wrap=True)
    if len(failing := summary.failing_checks) > 1:
        console.print(loss_counts(failing, language))


def _plain(value: str, style: str = "") -> Text:
    return Text(publishable(value), style=style)


def _title(verdict: Verdict, language: Language) -> Text:
    mark, colour = {"success": ("✓", "green"), "unknown": ("?", "yellow")}.get(
        verdict.result, ("-", "yellow")
    )
    if verdict.result in FAILED:
        mark, colour = "✗", "red"
    notes = [result_label(verdict.result, language)]
    if verdict.result == "success" and not all(check.passed for check in verdict.loss_checks):
        mark, colour = "✗", "red"
        notes.append(LOSSES_FAIL(language))
    notes += [PARTIAL(language)] if verdict.partial else []
    notes += [TRUNCATED(language)] if verdict.truncated else []
    notes += [publishable(UNREAD(language, what=", ".join(verdict.unread)))] if verdict.unread else []
    notes += [NOTHING_FOUND(language)] if verdict.result == "unknown" and not verdict.findings else []
    name = _plain(f"{mark} {verdict.job.name}", f"bold {colour}")
    return Text.assemble(name, "  ", (", ".join(notes), colour), "  ", _plain(verdict.source, "dim"))


def _details(verdict: Verdict, language: Language, explain: bool) -> list[tuple[int, Text]]:
    sources = {stream.id: stream.source for stream in verdict.streams}
    by_step: dict[str | None, list[Finding]] = {}
    for finding in verdict.findings:
        by_step.setdefault(finding.step, []).append(finding)
    lines: list[tuple[int, Text]] = []
    for first, *others in by_step.values():
        brief = (
            first.category == "loss_diff" and bool(verdict.loss_checks) and first is not verdict.findings[0]
        )
        if brief and not explain:
            continue
        lines += [(0, Text()), *_finding(first, sources.get(first.stream, ""), language, explain)]
        for other in others if explain else others[:MAX_GUESSES]:
            where = f"{sources.get(other.stream, '')}:{other.line}"
            text = f"{ALSO(language)} {where}  {shorten(other.text.strip(), 120)}"
            lines += [(4, _plain(text, "dim")), *_why(other, explain)]
    if verdict.failed_test_count:
        tests = verdict.failed_tests
        lines += [(0, Text()), (2, Text(FAILED_TESTS(language, n=verdict.failed_test_count), style="bold"))]
        shown = [*tests[:MAX_TESTS], "…"] if len(tests) > MAX_TESTS or verdict.unlisted_tests else tests
        lines += [(4, _plain(test)) for test in shown]
    if checks := verdict.loss_checks:
        width = max(len(check.case) for check in checks)
        lines += [(0, Text()), (2, Text(LOSSES(language), style="bold"))]
        lines += [(4, _loss(check, width, language)) for check in sorted(checks, key=severity)]
    return lines


def _finding(finding: Finding, source: str, language: Language, explain: bool) -> list[tuple[int, Text]]:
    facts = [
        finding.step,
        None if finding.rank is None else f"rank {finding.rank}",
        f"{source}:{finding.line}",
    ]
    leads = finding.role == "root_cause"
    if not leads:
        facts.append(
            FORGIVEN(language) if finding.role == "forgiven" else KNOCK_ON(language, step=finding.caused_by)
        )
    elif finding.transient:
        facts.append(TRANSIENT(language))
    label = _plain(category_label(finding.category, language), "bold red" if leads else "bold")
    lines = [(2, Text.assemble(label, "  ", _plain(" · ".join(filter(None, facts)), "dim")))]
    if not leads:
        return [*lines, (4, _plain(f"│ {finding.text.strip()}", "dim")), *_why(finding, explain)]
    lines.append((4, _plain(finding.cause.say(language))))
    lines += [(4, line) for line in _excerpt(finding)]
    lines.append((4, Text.assemble((NEXT_STEP(language), "bold"), _plain(finding.advice.say(language)))))
    if finding.reproduce:
        lines.append((4, Text.assemble((REPRODUCE(language), "bold"), finding.reproduce, no_wrap=True)))
    return lines + _why(finding, explain)


def _excerpt(finding: Finding) -> list[Text]:
    excerpt = list(finding.excerpt) or [finding.text]
    at, window = excerpt_window(excerpt, finding.text, EXCERPT_LINES)
    return [
        _plain(f"{'▶' if n == at else '│'} {shorten(excerpt[n], 200)}", "bold" if n == at else "dim")
        for n in window
    ]


def _why(finding: Finding, explain: bool) -> list[tuple[int, Text]]:
    reasons = [f"score {finding.score:.2f}, rule {finding.rule or 'none'}", *finding.why] if explain else []
    return [(6, _plain(f"why: {reason}", "cyan")) for reason in reasons]


def _loss(check: LossCheck, width: int, language: Language) -> Text:
    if check.verdict in PASSING:
        colour = "yellow" if check.too_coarse else "green"
    else:
        colour = "yellow" if check.verdict == "drift" else "bold red"
    numbers = f"{check.mismatched}/{check.compared}"
    if check.max_abs_diff:
        numbers += f"  abs {check.max_abs_diff:.3g}  rel {check.max_rel_diff:.3g}"
    facts = _plain("  ".join(filter(None, (numbers, check.metric, caveat(check, language)))))
    return Text.assemble(_plain(f"{check.case:<{width}}  "), (f"{check.verdict:<16}", colour), "  ", facts)
