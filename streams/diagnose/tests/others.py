"""RSpec, minitest, PHPUnit, TeamCity's service messages, and commands that a CI runs again."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.framing.service_messages import attribute
from firstfault.streams.diagnose.tests.tally import FailureTally, RunnerReader


class RSpec(RunnerReader, tag="RSpec"):
    triggers = (r"rspec [^ \n]+ # ",)
    failure = lazy_regex(r"""rspec ['"]?(\S+?(?::\d+|\[[\d:,]+\]))['"]? # """), "rspec"


_RUBY_TITLE = lazy_regex(r" *(?:\d+\) )?(?:Failure|Error):$")
_RUBY_TEST = lazy_regex(r"([A-Z].*#test_.*?|test[_:].*\([A-Z][\w:]*\))(?: \[\S+:\d+\])?:$")
_RUBY_ONE_LINE = lazy_regex(
    r"(?:Failure|Error): (test[_:].*?\([A-Z][\w:]*\))(?::|$)"  # test-unit
    r"| ?(?:FAIL|ERROR) ([A-Z].*#test_.*) \([\d.]+s\)$"  # minitest-reporters
)


class Minitest(RunnerReader, tag="Minitest"):
    triggers = (r"(^|\) )(Failure|Error):$", r"(Failure|Error): test[_:]", r"(FAIL|ERROR) [A-Z].*#test_")

    def read(self, line: str, tally: FailureTally) -> bool:
        if failed := _RUBY_ONE_LINE.match(line):
            tally.fail(failed[1] or failed[2], "minitest")
        return _RUBY_TITLE.match(line) is not None

    def follow(self, line: str, tally: FailureTally) -> bool:
        if failed := _RUBY_TEST.match(line):
            tally.fail(failed[1], "minitest")
        return False


_PHPUNIT_LIST = lazy_regex(r"There (?:was|were) \d+ (.*):$|\d+ tests? triggered \d+ (.*):$")
_PHPUNIT_TEST = lazy_regex(
    r"""\d+\) ([\w\\]+(?:::\w+)?(?: with data set (?:#\d+|".*?")|#\d+|@[^(]*)?|\S+\.phpt)(?: ?\(|$)"""
)


class PhpUnit(RunnerReader, tag="PhpUnit"):
    """Lists skipped and risky tests in the same form as failures, under another title."""

    triggers = (
        r"There (was|were) \d+ .*:$",
        r" tests? triggered \d+ .*:$",
        r"(^|[^ \n] )\d+\) [A-Z/][^ \n]*(::|\\|Test$|\.phpt)",
    )

    failures: bool = False

    def read(self, line: str, tally: FailureTally) -> None:
        if title := _PHPUNIT_LIST.match(line):
            self.failures = title[1] in ("failure", "failures", "error", "errors")
        elif self.failures and (failed := _PHPUNIT_TEST.match(line)):
            tally.fail(failed[1], "phpunit")


class TeamCityTests(RunnerReader, tag="TeamCity"):
    triggers = (r"##teamcity\[(testFailed|testRetrySupport) ",)
    later_triggers = (r"##teamcity\[testStarted ",)

    retries: bool = False  # the runner has said that a test's last attempt counts

    def read(self, line: str, tally: FailureTally) -> None:
        if "##teamcity[testRetrySupport " in line:
            self.retries = attribute(line, "enabled") == "true"
        elif "##teamcity[testFailed " in line:
            tally.fail(attribute(line, "name") or "", "teamcity")
        elif self.retries and tally.source_of(test := attribute(line, "name") or ""):
            tally.retry(test, passed=False)


class Retry(RunnerReader, tag="Retry"):
    """Travis, and the usual retry action of GitHub's, announce that the whole command runs again."""

    triggers = (r'^The command ".*" failed\. Retrying, ', r"^(##\[warning\])?Attempt \d+ failed\. Reason: ")

    def read(self, line: str, tally: FailureTally) -> None:
        tally.retry_all(lambda failure: failure.sections == [tally.section])
