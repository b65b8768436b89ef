"""Jest, Vitest, Mocha, and TAP from any language."""

import re

from firstfault.streams.failed_tests.tally import Runner, Tally

_JEST_FILE = re.compile(r" ?FAIL +(?:\S+ +)??(\S+\.[cm]?[jt]sx?)(?: \(.*\))?$")
_JEST_TEST = re.compile(r" {1,2}● (\S.*)")
_NOT_A_TEST = re.compile(
    r"Console$|(?:Validation|Deprecation) (?:Warning|Error)|Cannot log after tests|process\.exit called"
)
_VITEST = re.compile(r" FAIL  (?:\|[^|]+\| | \S+  )?(\S+\.[cm]?[jt]sx?)(?:( > .*)| \[ .* \])$")


class Jest(Runner):
    """Vitest shares its `FAIL file` lines."""

    triggers = (r"FAIL .*\.[cm]?[jt]sx?( |$)", r" ● ")

    file: str = ""  # the last that failed; other tools use bullets too

    def read(self, line: str, tally: Tally) -> bool:
        if vitest := _VITEST.match(line):
            tally.fail(vitest[1] + (vitest[2] or ""), "vitest")
        elif file := _JEST_FILE.match(line):
            self.file = file[1][:400]
        elif (test := _JEST_TEST.match(line)) and not _NOT_A_TEST.match(test[1]):
            if test[1] == "Test suite failed to run":
                tally.fail(self.file, "jest")
            elif self.file or " › " in test[1]:
                tally.fail(test[1], "jest")
        return False


_MOCHA_COUNT = re.compile(r" +(\d{1,9}) failing$")
_MOCHA_ENTRY = re.compile(r" +(\d{1,9})\) (.*)")
_MAX_TITLE_LINES = 12


class Mocha(Runner):
    """Numbers its failures after the totals. Since version 4 a title has a line for each suite."""

    triggers = (r" \d+ failing$", r"  \d+\) ")

    failing: int = 0
    number: int = 0
    title: list[str] = []

    def read(self, line: str, tally: Tally) -> bool:
        if count := _MOCHA_COUNT.match(line):
            self.failing, self.number = int(count[1]), 0
        elif (entry := _MOCHA_ENTRY.match(line)) and int(entry[1]) == self.number + 1 <= self.failing:
            self.number += 1
            self.title = []
            return self.follow(entry[2], tally)
        return False

    def follow(self, line: str, tally: Tally) -> bool:
        self.title.append(line.strip()[:200])
        if line.strip() and not line.endswith(":") and len(self.title) < _MAX_TITLE_LINES:
            return True
        tally.fail(" ".join(self.title).strip().removesuffix(":"), "mocha")
        self.title = []
        return False


_TAP = re.compile(r" *not ok (\d+)\b(?: -)?(.*?)(?: # *(.*)| in \d+ms)?$")


class Tap(Runner):
    triggers = (r"(^| )not ok \d",)

    def read(self, line: str, tally: Tally) -> bool:
        if (failed := _TAP.match(line)) and not (failed[3] or "").upper().startswith(("TODO", "SKIP")):
            tally.fail(failed[2].strip() or f"not ok {failed[1]}", "tap")
        return False
