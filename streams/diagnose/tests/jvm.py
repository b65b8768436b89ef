"""Maven's Surefire and Failsafe, Gradle, Ant, TestNG and sbt."""

import re

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.tests.tally import FailureTally, RunnerReader

_LEVEL = lazy_regex(r"^(?:[\d:.,]+ )?(?:\[(?:ERROR|WARNING|WARN|INFO)\] ?)+")
_CLASS_RESULT = lazy_regex(r"Tests run: \d.*?(?: --? in (\S.*))?$")
_TEST_RESULT = lazy_regex(r"(\S.*?)(?: --)? +Time elapsed: .*<<< (?:FAILURE|ERROR)!")
_LIST = lazy_regex(r"(Failed tests|Tests in error|Failures|Errors|Flaked tests|Flakes):(?: +(.*))?$")
_OLD_ENTRY = lazy_regex(r" *([\w$]+(?:\[.*?\])?\((?:[\w$]+\.)*[A-Z][\w$]*\))(?::|$)")
_NEW_ENTRY = lazy_regex(r" *((?:[a-z_]\w*\.)*[A-Z][\w$]*)(?:>[\w$]+)?[.#]([\w$]+)(?::\d|[ (\[]|$)")
_HAS_CLASS = lazy_regex(r"^[\w$]+\.[\w$]|\.[A-Z][\w$]*\)$")
_MAX_LIST_LINES = 2000


class Surefire(RunnerReader, tag="Surefire"):
    """Names a failure when its class ends, and again, abbreviated, in the lists that close a module."""

    triggers = (
        r"<<< (FAILURE|ERROR)!",
        r"(^|\] )(Failed tests|Tests in error|Flaked tests):",
        r"\] (Failures|Errors|Flakes): *$",
    )

    test_class: str = ""
    named: bool = False  # this module's failures have been
    listing: str = ""
    lines: int = 0

    def read(self, line: str, tally: FailureTally) -> bool:
        line = _LEVEL.sub("", line)
        if totals := _CLASS_RESULT.match(line):
            self.test_class = (totals[1] or "")[:200]
        elif result := _TEST_RESULT.match(line):
            test, self.named = result[1], True
            # Version 2.22 names a JUnit 5 test without its class.
            if self.test_class and self.test_class not in test and not _HAS_CLASS.search(test):
                test = f"{self.test_class}.{test}"
            tally.fail(test, "surefire")
        elif title := _LIST.match(line):
            self.listing, self.lines = title[1], 0
            return self.follow(f"  {title[2]}", tally) if title[2] else True
        return False

    def follow(self, line: str, tally: FailureTally) -> bool:
        line = _LEVEL.sub("", line)
        self.lines += 1
        if line.startswith("Tests run: ") or self.lines > _MAX_LIST_LINES:
            self.named = False
            return False
        if _LIST.match(line):
            return True
        old, new = _OLD_ENTRY.match(line), _NEW_ENTRY.match(line)
        if self.listing.startswith("Flak"):
            if (old or new) and not line.lstrip().startswith("Run "):
                flaky = _class_and_method(line.strip())
                named = tally.matching(
                    lambda test, failure: failure.source == "surefire" and _class_and_method(test) == flaky
                )
                for test in named or ([] if line.startswith(" ") else [line]):
                    tally.retry(test, passed=True)
        elif not self.named:
            if old:
                tally.fail(old[1], "surefire")
            elif new and line.startswith("  ") and not line.startswith("   "):
                tally.fail(f"{new[1]}.{new[2]}", "surefire")
        return True


def _class_and_method(test: str) -> tuple[str, ...]:
    """Reduce `m(a.B)`, `a.B.m`, `B.m` and `a.B.m(a.B)` to one form."""
    if old := re.match(r"([\w$]+)(\[.*?\])?\((?:[\w$]+\.)*([\w$]+)\)", test):
        return old[3], old[1], old[2] or ""
    if new := re.match(r"(?:[\w$]+\.)*([\w$]+)\.([\w$]+)(?:[({].*?[)}])?(\[.*?\])?", test):
        return new[1], new[2], new[3] or ""
    return (test,)


_GRADLE_RESULT = lazy_regex(
    r"([^\s>:].* > .*|(?:[a-z_]\w*\.)+[A-Z][\w$]*\.\w+) (FAILED|PASSED)(?: \([\dms. ]+\))?$"
)
# TestNG's names lack the arguments: a suite, a test, then one `package.Class.method` for every row of data.
_TESTNG_IN_GRADLE = lazy_regex(r".* > (?:[\w$]+\.)+[A-Z][\w$]*\.[^.\[(]+")
_GRADLE_TASK = lazy_regex(r"(?:> Task )?(:[\w:.-]+)")


class Gradle(RunnerReader, tag="Gradle"):
    triggers = (
        r" FAILED( \(.*\))?$",
        r"^(> Task )?:[^ \n]*[tT]est[^ \n]*$",
        r"^BUILD (FAILED|SUCCESSFUL)",
    )
    later_triggers = (r" > .* PASSED( \(.*\))?$",)

    task: str = ""
    builds: int = 0

    def read(self, line: str, tally: FailureTally) -> None:
        source = f"gradle {tally.section}.{self.builds}{self.task}"
        if line.startswith("BUILD "):
            self.builds += 1
        elif task := _GRADLE_TASK.match(line):
            self.task = task[1][-30:]
        elif result := _GRADLE_RESULT.match(line):
            test, failed = result[1], result[2] == "FAILED"
            if _TESTNG_IN_GRADLE.fullmatch(test):
                if failed:
                    tally.fail_another(test, source)
            elif failed:
                tally.fail(test, source)
            elif tally.source_of(test) == source:  # in another task it would be another configuration
                tally.retry(test, passed=True)


class Ant(RunnerReader, tag="Ant"):
    triggers = (r"Testcase: .*(FAILED|Caused an ERROR)$",)
    failure = lazy_regex(r" *(?:\[junit\] )?Testcase: (\S.*\)):\s+(?:FAILED|Caused an ERROR)$"), "ant"


_TESTNG_FAILED = lazy_regex(r"(?: *\[testng\] )?FAILED: ([\w$.]+(?:\(.*\))?)(?: on .*)?$")
_THROWN = lazy_regex(r"(?: *\[testng\] )?(?:[a-z]\w*\.)+[A-Z][\w$]*(?::|$)")


class TestNG(RunnerReader, tag="TestNG"):
    """Ninja prints `FAILED: target` too, but only TestNG follows it with a Java exception."""

    triggers = (r"(^| )FAILED: [\w$.]+(\(|$| on )",)

    test: str = ""
    described: bool = False

    def read(self, line: str, tally: FailureTally) -> bool:
        if failed := _TESTNG_FAILED.match(line):
            self.test, self.described = failed[1][:400], False
        return failed is not None

    def follow(self, line: str, tally: FailureTally) -> bool:
        if _THROWN.match(line):
            tally.fail(self.test, "testng")
            return False
        again, self.described = not self.described and line.startswith(" "), True
        return again


_SBT_LEVEL = lazy_regex(r"^\[(?:info|error)\] ")
_SBT_SUITE = lazy_regex(r"([A-Z][\w$]*):$")
_SCALATEST = lazy_regex(r" *(?:- )?(\S.*?) \*\*\* (FAILED|ABORTED) \*\*\*")
_SBT_OTHERS = lazy_regex(r"Test (\S+) failed: |==> X (\S.*?) +[\d.]+s | *Test (\S+) failed$")


class Sbt(RunnerReader, tag="Sbt"):
    """ScalaTest, MUnit and JUnit name each test. For other frameworks, sbt's list of suites has to do."""

    triggers = (
        r"^\[info\] [A-Z][\w$]*:$",
        r" \*\*\* (FAILED|ABORTED) \*\*\*",
        r"\[error\] (Test [^ \n]+ failed|Failed tests:|Error during tests:)",
        r"==> X ",
    )
    failure = lazy_regex(r"\[error\] \t([\w$.]+)$"), "sbt"

    suite: str = ""
    named: bool = False

    def read(self, line: str, tally: FailureTally) -> bool:
        line = _SBT_LEVEL.sub("", line)
        if suite := _SBT_SUITE.match(line):
            self.suite = suite[1][:200]
        elif result := _SCALATEST.match(line):
            self.named = True
            in_suite = self.suite and result[2] == "FAILED"
            tally.fail(f"{self.suite}: {result[1]}" if in_suite else result[1], "sbt")
        elif result := _SBT_OTHERS.match(line):
            self.named = True
            tally.fail(result[result.lastindex or 0], "sbt")
        return not self.named and line in ("Failed tests:", "Error during tests:")
