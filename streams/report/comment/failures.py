"""The comment's account of failures: the lead, the table and the folded evidence."""

from collections.abc import Iterator, Sequence

from firstfault.core.categories import category_label
from firstfault.core.findings import EXCUSES, Finding, Language
from firstfault.core.text.decoding import shorten
from firstfault.streams.report.comment import blame
from firstfault.streams.report.comment import markdown as md
from firstfault.streams.report.comment import phrases as say
from firstfault.streams.report.summary.faults import Fault, JobProblem
from firstfault.streams.report.summary.labels import result_label
from firstfault.streams.report.summary.summary import Summary
from firstfault.streams.report.summary.views import JobView

MAX_NAMED_STEPS = 4


def lead(fault: Fault, language: Language) -> list[str]:
    """Whose the first fault is, what it is in words, then its line."""
    whose = [blame.answer(fault.finding, language, reasons=2), blame.next_step(fault.finding, language)]
    sentences = [md.prose(fault.finding.cause.say(language))]
    if fault.knock_ons:
        sentences.append(say.TOOK_DOWN(language, n=fault.took_down))
    if fault.places[0].job.result == "running":
        sentences.append(say.STILL_RUNNING(language))
    line = shorten(fault.finding.text.strip(), 300)
    paragraphs = (say.SENTENCE_SEPARATOR(language).join(filter(None, words)) for words in (whose, sentences))
    return [
        *filter(None, paragraphs),
        *([md.fence([line])] if line else []),
        *_reproduce(fault.finding, language),
    ]


def table(faults: Sequence[Fault], jobs: Summary, language: Language, limit: int) -> list[str]:
    faults = faults[:limit]
    unexplained = [job for job in jobs.shown if job.unexplained][: limit - len(faults)]
    rows = [row for fault in faults for row in _fault_rows(fault, language, fault is faults[0])]
    rows += [_unexplained_row(job, language) for job in unexplained]
    header = [phrase(language) for phrase in (say.JOB, say.PROBLEM, say.FIX, say.LOG)]
    hidden = jobs.causes - len(faults) - len(unexplained)
    return [md.table(header, rows), *([say.MORE_ROWS(language, n=hidden)] if hidden > 0 else [])]


def evidence(faults: Sequence[Fault], jobs: Sequence[JobView], language: Language, limit: int) -> list[str]:
    places = [place for fault in faults for place in (fault.places[0], *fault.knock_ons[:1])]
    blocks = [_excerpt(place, language, place is places[0]) for place in places[:limit]]
    blocks += [_failed_tests(job, language) for job in [job for job in jobs if job.failed_test_count][:limit]]
    return [md.fold(say.EVIDENCE(language), "\n\n".join(blocks))] if blocks else []


def _fault_rows(fault: Fault, language: Language, is_lead: bool) -> Iterator[list[str]]:
    first, finding = fault.places[0], fault.finding
    where = _where(first)
    if fault.struck > 1 and not finding.generic:
        where += f"<br>{say.ALSO_IN(language, n=fault.struck - 1)}"
    problem = f"**{_label(first, language)}**"
    if not is_lead:
        whose, cause = blame.answer(finding, language, reasons=1), md.prose(finding.cause.say(language))
        problem = "<br>".join(filter(None, [problem, whose, cause]))
    yield [where, problem, md.prose(blame.advice(finding, language)), _line_link(first, language)]
    if fault.knock_ons:
        named = list({place.problem.finding.step: place for place in fault.knock_ons}.values())
        shown = named[:MAX_NAMED_STEPS]
        separator = say.LIST_SEPARATOR(language)
        steps = separator.join(md.code(place.problem.finding.step or place.job.name, 60) for place in shown)
        if len(named) > len(shown):
            steps += f" {say.ALSO_IN(language, n=len(named) - len(shown))}"
        labels = separator.join(dict.fromkeys(_label(place, language) for place in shown))
        yield [
            f"↳ {steps}",
            say.KNOCK_ON(language, label=labels),
            say.KNOCK_ON_FIX(language, step=md.code(finding.step or first.job.name, 60)),
            "<br>".join(_line_link(place, language) for place in shown),
        ]


def _unexplained_row(job: JobView, language: Language) -> list[str]:
    result = result_label(job.result, language).capitalize()
    return [md.code(job.name, 80), f"**{result}**", say.NO_LOG(language), md.link(say.LOG(language), job.url)]


def _label(place: JobProblem, language: Language) -> str:
    return md.text(category_label(place.problem.finding.category, language))


def _where(place: JobProblem, separator: str = "<br>") -> str:
    names = (place.job.name, place.problem.finding.step)
    return separator.join(md.code(name, 80) for name in dict.fromkeys(names) if name)


def _line_link(place: JobProblem, language: Language) -> str:
    problem = place.problem
    label = say.LINE(language, n=problem.finding.line).replace(" ", "\N{NO-BREAK SPACE}")
    file = md.code(problem.file.rpartition("/")[2], 40)
    return f"{file} {md.link(label, problem.url)}".strip()


def _excerpt(place: JobProblem, language: Language, is_lead: bool) -> str:
    finding = place.problem.finding
    facts = [_where(place, " › "), _line_link(place, language)]
    if finding.rank is not None:
        facts.append(say.RANK(language, n=finding.rank))
    facts.append(say.FINDING(language, id=md.code(finding.id)))
    more = [] if is_lead else _reproduce(finding, language)
    return "\n\n".join([" · ".join(facts), md.fence(finding.excerpt or [finding.text]), *more])


def _reproduce(finding: Finding, language: Language) -> list[str]:
    """A command with a part masked would do something else, and an excused failure needs none."""
    command = finding.reproduce
    if (
        not command
        or md.publishable(command) != command
        or finding.blame in EXCUSES
        or finding.role != "root_cause"
    ):
        return []
    return [say.REPRODUCE(language), md.fence([command])]


def _failed_tests(job: JobView, language: Language) -> str:
    title = say.FAILED_TESTS(language, n=job.failed_test_count, job=md.code(job.name, 80))
    more = ["…"] if job.failed_test_count > len(job.failed_tests) else []
    return f"{title}\n\n{md.fence([*(shorten(test, 200) for test in job.failed_tests), *more])}"
