"""The lines that give pytest's report its shape. They tell which tests failed, and where each error is."""

from firstfault.core.text.regexes import lazy_regex

# These two are also for scanners, which must not rely on where a line starts.
TITLES = (
    r"= (test session starts|X?FAILURES|ERRORS|X?PASSES|RERUNS|(?:short|rerun) test summary info"
    r"|(?:pytest-)?warnings? summary(?: \(final\))?|slowest [\w ]{0,20}durations|tests coverage) ="
)
COUNTS = r"\d (?:passed|failed|errors?)\b.* in [\d.]+ ?s"

TITLE = lazy_regex(rf"=*{TITLES}")
TOTALS = lazy_regex(rf"(?:=+ )?(?:\d+ [\w ]+, )*\d*{COUNTS}")
FAILURE_LISTS = ("FAILURES", "ERRORS")

PHASE = r"(?:ERROR (?P<phase>collecting|at setup of|at teardown of) |\[doctest\] )?"
HEADING = lazy_regex(rf"[_―]+ {PHASE}(?P<name>[^_ ].*|_\S.*) [_―]+$")

_FAILED = lazy_regex(r"(?:^|= |, )(\d{1,9}) failed\b")


def failed_count(totals: str) -> int:
    return max(map(int, _FAILED.findall(totals)), default=0)


def heads_a_failure(heading: str, listing: str) -> bool:
    """Other parts have headings too. pytest-sugar prints its own as each test fails."""
    return listing in FAILURE_LISTS or heading.startswith("―")
