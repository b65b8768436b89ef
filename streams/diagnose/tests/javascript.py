"""Jest, Vitest, Mocha, and TAP from any language."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.tests.tally import FailureTally, RunnerReader

_JEST_FILE = lazy_regex(r" ?FAIL +(?:\S+ +)??(\S+\.[cm]?[jt]sx?)(?: \(.*\))?$")
_NOT_A_TEST = (
    r"Console$|Test suite failed to run|(?:Validation|Deprecation) (?:Warning|Error)"
    r"|Cannot log after tests|process\.exit called"
)
_JEST_TEST = lazy_regex(rf" {{1,2}}● (?!{_NOT_A_TEST})(\S.*)")
_VITEST = lazy_regex(r" FAIL  (?:\|[^|]+\| | \S+  )?(\S+\.[cm]?[jt]sx?)(?:( > .*)| \[ .* \])$")


class Jest(RunnerReader, tag="Jest"):
    """Vitest shares its `FAIL file` lines."""

    triggers = (r"FAIL .*\.[cm]?[jt]sx?( |$)", r" ● ")

    file: str = ""  # the last that failed; other tools use bullets too

    def read(self, line: str, tally: FailureTally) -> None:
        if vitest := _VITEST.match(line):
            tally.fail(vitest[1] + (vitest[2] or ""), "vitest")
        elif file := _JEST_FILE.match(line):
            # The file stands for its tests until one is named.
            self.file = file[1][:400]
            tally.fail(self.file, "jest")
        elif (test := _JEST_TEST.match(line)) and (self.file or " › " in line):
            tally.withdraw(self.file)
            tally.fail(test[1], "jest")


_MOCHA_COUNT = lazy_regex(r" +(\d{1,9}) failing$")
_MOCHA_ENTRY = lazy_regex(r" +(\d{1,9})\)( .*|$)")
_MAX_TITLE_LINES = 12


class Mocha(RunnerReader, tag="Mocha"):
    """Numbers its failures after the totals. Since version 4 a title has a line for each suite."""

    triggers = (r"\d failing$",)
    later_triggers = (r"  \d+\) ",)

    failing: int = 0
    number: int = 0
    title: list[str] = []

    def read(self, line: str, tally: FailureTally) -> bool:
        if count := _MOCHA_COUNT.match(line):
            self.failing, self.number = int(count[1]), 0
        elif (entry := _MOCHA_ENTRY.match(line)) and int(entry[1]) == self.number + 1 <= self.failing:
            self.number += 1
            self.title = []
            return self.follow(entry[2], tally)
        return False

    def follow(self, line: str, tally: FailureTally) -> bool:
        self.title.append(line.strip()[:200])
        if not line.endswith(":") and len(self.title) < _MAX_TITLE_LINES:
            return True
        tally.fail(" ".join(filter(None, self.title)).removesuffix(":"), "mocha")
        self.title = []
        return False


_TAP = lazy_regex(r" *not ok (\d+)\b(?: -)?(.*?)(?: # *(.*)| in \d+ms)?$")


class Tap(RunnerReader, tag="Tap"):
    triggers = (r"(^| )not ok \d", r"TAP version 1\d$")

    runs: int = 0

    def read(self, line: str, tally: FailureTally) -> None:
        if line.startswith("TAP version "):
            self.runs += 1
        elif (failed := _TAP.match(line)) and not (failed[3] or "").upper().startswith(("TODO", "SKIP")):
            # Assertions share descriptions. Without a run's first line, a repeat may be just a reprint.
            record = tally.fail_another if self.runs else tally.fail
            record(failed[2].strip() or f"not ok {failed[1]}", f"tap {tally.section}.{self.runs}")
