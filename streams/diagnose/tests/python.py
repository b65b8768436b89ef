"""pytest, unittest and nose."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.tests import pytest_lines
from firstfault.streams.diagnose.tests.tally import FailureTally, RunnerReader

# The file's suffix tells a test from the `module::name` in a line that a Rust or C++ program logged.
_NODE = r"[^\s\[]+?\.(?:pyx?|rst|txt|md|ya?ml|ipynb)::[^\s\[]+(?:\[.*?\])?"
_PROGRESS = lazy_regex(rf"({_NODE})(?: <- \S+)? (?:FAILED|ERROR)(?: +\[.*\]| +[\d.]+m?s)? *$")
_REPORTED = lazy_regex(
    rf"(?:\[gw\d+\] (?:\[.*?\] )?)?(FAILED|FAIL|ERROR) (?:\[[\d.]+s\] )?({_NODE})(?: - .*| *)$"
)
_RERUN = lazy_regex(
    rf"(?:\[gw\d+\] (?:\[.*?\] )?)?RERUN ({_NODE})(?: - .*| *)$|({_NODE})(?: <- \S+)? RERUN\b"
)
_SUMMARISED = lazy_regex(r"(FAILED|FAIL|ERROR) (\S.*?)(?: - .*)?$")
# In old versions, a title as wide as the terminal left no room for the underscores.
_WIDE_HEADING = lazy_regex(rf"(?=.{{77}}) {pytest_lines.PHASE}(?P<name>[\w./]+(?:\[.*\])?)(?: _)?$")
_FUNCTION = lazy_regex(r"[\w.]+(?:\[.*\])?")


class Pytest(RunnerReader, tag="Pytest"):
    """A failure is named up to three times: as it happens, above its traceback, and in the summary.

    The heading of a traceback lacks the file, so it serves only where the other two are switched off.
    """

    triggers = (
        r"::.* (FAILED|ERROR)( |$)",
        r"(^|[ :])(FAILED|FAIL|ERROR) (\[[\d.]+s\] )?[^ \n]+(::|\.py|/)",
        pytest_lines.TITLES,
        pytest_lines.COUNTS,
        r"_ [^_ \n].* _+$|_ _[^ \n].* _+$|― .* ―",
        r"^ (Test|test_|ERROR )",
        r"run-last-failure: rerun ",
        r"::.* RERUN( |$)|(^| )RERUN [^ \n]+::",
    )

    listing: str = ""
    lists: dict[str, str] = {}  # the source under which each list's headings were recorded
    count: int = 0
    verbose: bool = False

    def read(self, line: str, tally: FailureTally) -> None:
        if title := pytest_lines.TITLE.match(line):
            self._title(title[1], tally)
        elif pytest_lines.TOTALS.match(line):
            self.listing = ""
            _confirm_retries(line, tally)
        elif rerun := _RERUN.match(line):
            # The list of reruns comes after the failures, and names those that failed for good too.
            if not tally.source_of(test := rerun[1] or rerun[2]):
                tally.retry(test, passed=False)
        elif line.startswith("run-last-failure: rerun "):
            tally.retry_all(lambda failure: failure.source.startswith("pytest"))
        elif heading := pytest_lines.HEADING.match(line) or _WIDE_HEADING.match(line):
            if pytest_lines.heads_a_failure(line, self.listing):
                self._heading(heading["name"], heading["phase"], tally)
        elif self.listing.startswith("short"):
            if reported := _REPORTED.match(line) or _SUMMARISED.match(line):
                self._summarised(reported[2], "ERRORS" if reported[1] == "ERROR" else "FAILURES", tally)
        elif not self.listing and (progress := _PROGRESS.match(line) or _REPORTED.match(line)):
            self.verbose = True
            tally.fail(progress[progress.lastindex or 0], "pytest")

    def _title(self, title: str, tally: FailureTally) -> None:
        self.listing = title if title in (*pytest_lines.FAILURE_LISTS, "short test summary info") else ""
        if self.listing:
            self.count += 1
            self.lists[title] = f"pytest {tally.section}.{self.count}"
        elif title == "test session starts":
            self.lists = {}

    def _heading(self, name: str, phase: str | None, tally: FailureTally) -> None:
        if self.verbose and phase != "collecting":
            if tally.unlisted.count:
                return  # it may be one of those, which have no names to compare
            named = (test for test, failure in tally.failures.items() if failure.source == "pytest")
            if not _FUNCTION.fullmatch(name) or any(_heading_of(test) == name for test in named):
                return
        source = self.lists.get(self.listing, "pytest")
        if phase is None and self.listing:
            tally.fail_another(name, source)
        else:
            tally.fail(name, source)

    def _summarised(self, test: str, listing: str, tally: FailureTally) -> None:
        if source := self.lists.pop(listing, None):
            tally.withdraw_all(lambda failure: failure.source == source)
        tally.fail(test, "pytest")


def _confirm_retries(totals: str, tally: FailureTally) -> None:
    """At the end of a session, a test that was run again has passed unless it is among the failures."""
    if "rerun" not in totals or " passed" not in totals:
        return
    named = tally.matching(lambda _, failure: failure.source.startswith("pytest"))
    if len(named) < pytest_lines.failed_count(totals):
        return
    for test, retry in list(tally.retried.items()):
        if retry.section == tally.section and "::" in test and _heading_of(test) not in named:
            tally.retry(test, passed=True)


def _heading_of(node: str) -> str:
    name, bracket, parameters = node.partition("::")[2].partition("[")
    return name.replace("::()", "").replace("::", ".") + bracket + parameters


_RULE = "=" * 70
_METHOD = r"\w\S* \([\w.]+\)"
_RESULT = lazy_regex(r"(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (.+)")
_PLAIN_RESULT = lazy_regex(r"(?:FAIL|ERROR): (test\S* \(\w+\.[\w.]+\))$")
_VERBOSE_RESULT = lazy_regex(rf" *({_METHOD}.*?|\w+\.[\w.]+) \.\.\. (?:FAIL|ERROR)$")


class Unittest(RunnerReader, tag="Unittest"):
    triggers = (r"(^| )={70}$", r"(FAIL|ERROR): test", r" \.\.\. (FAIL|ERROR)$", r"Ran \d+ tests? in ")

    runs: int = 0

    def read(self, line: str, tally: FailureTally) -> bool:
        if line.startswith("Ran "):
            self.runs += 1
        elif result := _PLAIN_RESULT.match(line) or _VERBOSE_RESULT.match(line):
            tally.fail(result[1], "unittest")
        return line == _RULE

    def follow(self, line: str, tally: FailureTally) -> bool:
        if result := _RESULT.match(line):
            if result[1].startswith("Failure: "):  # nose's name for any module that it cannot import
                tally.fail_another(result[1], f"nose {tally.section}.{self.runs}")
            else:
                tally.fail(result[1], "unittest")
        return False
