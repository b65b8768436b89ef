"""ctest, GoogleTest, Go and Rust."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.tests.tally import FailureTally, RunnerReader

_CTEST_RESULT = lazy_regex(
    r" *(?:\d+/\d+ )?Test +#\d+: (.+?) \.*+ *(Passed|\*\*\*\w[\w ]*|\w[\w ]*\*\*\*\w+)"
)
_CTEST_LISTED = lazy_regex(
    r"\s*\d+ - (.+?) \((?:Failed|Timeout|Not Run|[A-Z_]+|[\w ]+ (?:aborted|killed)|Exit code \w+\s*)\)"
)


class Ctest(RunnerReader, tag="Ctest"):
    triggers = (r"Test +#\d+: .*\*\*\*", r"The following tests FAILED:")
    later_triggers = (r"Test +#\d+: .* Passed ",)
    failure = _CTEST_LISTED, "ctest"

    def read(self, line: str, tally: FailureTally) -> bool:
        if line.startswith("The following tests FAILED:"):
            tally.within = ""
            return True
        if result := _CTEST_RESULT.match(line):
            name, tally.within = result[1], ""
            if result[2] == "Passed":
                if tally.source_of(name):
                    tally.withdraw_all(lambda failure: failure.within == name)
                    tally.retry(name, passed=True)
            elif "Skipped" not in result[2] and "(Disabled)" not in line:
                tally.fail(name, "ctest")
                tally.within = name[:200]  # its output follows
        return False


class GoogleTest(RunnerReader, tag="GoogleTest"):
    triggers = (r"\[  FAILED  \] ",)
    failure = lazy_regex(r".*?\[  FAILED  \] ([\w/]+\.[^\s,]+)(?:,| \(|$)"), "googletest"


_GO_FAILED = lazy_regex(r"(?:--- FAIL:|=== FAIL: \S+) ((?:Test|Example|Fuzz|Benchmark)\S*)(?: \(|$)")
_GO_RERUN = lazy_regex(r"PASS \S*?\.((?:Test|Example|Fuzz)\S*) \(re-run \d+\)")


class Go(RunnerReader, tag="Go"):
    triggers = (r"(---|===) FAIL: ", r"PASS [^ \n]+ \(re-run \d")

    passed_again: list[str] = []  # gotestsum's closing summary repeats their first attempts

    def read(self, line: str, tally: FailureTally) -> None:
        if passed := _GO_RERUN.match(line):
            tally.retry(passed[1], passed=True)
            self.passed_again = [*self.passed_again[-19:], passed[1][:100]]
        elif (failed := _GO_FAILED.search(line)) and failed[1][:100] not in self.passed_again:
            tally.fail(failed[1], "go")


_CARGO_FAILED = lazy_regex(r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. FAILED$")
_NEXTEST_BAD = r"FAIL|FAIL \+ LEAK|LEAK-FAIL|TIMEOUT|TMT|ABORT|SIG[A-Z]+|SEGV|ABRT|XFAIL"
_NEXTEST = lazy_regex(
    rf" *(?:(?:TRY \d+ )?({_NEXTEST_BAD})|TRY \d+ (?:PASS|LEAK)|FLAKY \d+/\d+)"
    r" \[ *[\d.]+s\] (?:\([ \d/─]+\) )? *(\S+) +(\S+)$"
)


class Rust(RunnerReader, tag="Rust"):
    triggers = (
        r"test .* \.\.\. FAILED$",
        r"(^| )failures:$",
        rf"({_NEXTEST_BAD}|TRY \d+ (PASS|LEAK)|FLAKY \d+/\d+) \[ *[\d.]+s\] ",
    )
    failure = lazy_regex(r"    ([\w:#]+|\S+ - .*\(line \d+\))$"), "cargo"

    nextest: bool = False  # what cargo's harness prints is then the output of a test that has its id

    def read(self, line: str, tally: FailureTally) -> bool:
        if status := _NEXTEST.match(line):
            self.nextest = True
            test = f"{status[2]} {status[3]}"
            tally.withdraw(status[3])
            if status[1]:
                tally.fail(test, "nextest")
            else:
                tally.retry(test, passed=True)
        elif (failed := _CARGO_FAILED.match(line)) and (not self.nextest or " - " in failed[1]):
            tally.fail(failed[1], "cargo")
        return line == "failures:" and not self.nextest
