"""How tools print a failure, and how they say that they have finished."""

from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.prefixes import LAUNCHER
from firstfault.streams.diagnose.scanning import LineScanner
from firstfault.streams.diagnose.tests import pytest_lines

# torch and NumPy say below an error's first line by how much two arrays differ.
DIFFERENCE = lazy_regex(r"Mismatched elements: |(?:[Aa]bsolute|[Rr]elative) difference[a-z ]*: ")
_OTHER_ERRORS = (
    r"terminate called|fatal: |Check failed|npm ERR!|: No such file or directory|command not found"
    rf"|key\(s\)|size mismatch for |{DIFFERENCE.pattern}"
)
# The lines that the patterns below could match. Others are read only inside a traceback or after a tool.
SCANNER = LineScanner(
    [
        r"[Ee]rror(\[\w+\]| \w+)?:|ERROR:|Exception:|[a-z](Error|Exception)$|(^| )E   |FAIL|Failed$"
        rf"|undefined reference|CMake Error|UNEXPECTED SUCCESS|{_OTHER_ERRORS}",
        r": Failure$|_test\.go:\d|panicked at|●|error: [|>]",
        r"\.\w+:\d+(:\d+)?: |\[(ERROR|error)\]|::error|--> [^ \n]+:\d|\d:\d+ +(- )?(error|warning) "
        r"|[Ww]ould reformat|Fixing [^ \n]+$|multiple definition|    assert |\d\) ?: (fatal )?error",
        r"_ [^\n]+ _+$|― [^\n]+ ―|[-=] [^\n]+ [-=]{3,}$|RERUN |! (stopping|Interrupted|xdist|Keyboard)",
        rf"{pytest_lines.COUNTS}|Found \d+ error|Ran \d+ tests? in|test result: ",
        r"make(\[\d+\])?: (\*\*\*|Target)|ninja: build stopped|Errors while running CTest",
    ]
)
# ERROR and MESSAGE_BELOW search a whole line, which is slow, so each is tried only where its trigger matched.
ERROR_TRIGGER, MESSAGE_TRIGGER = 0, 1
# Tools' lines also come through launchers, GitHub's matchers, `ctest -V` and Compose.
PREFIX = lazy_regex(rf"(?:{LAUNCHER}|\d+: |[a-z][\w.-]*+ ++\| )?(?P<flagged>##\[error\]|::error.*?::)?")

_FILE = r"(?P<file>(?:[A-Za-z]:)?[^\s:(]+\.\w{1,6})"
_NO_FAULT = r"(?! *(?:- )?(?:note|warning|remark|info\w*|help|in |required |\w*Warning\b|\w+$))"
DIAGNOSTICS = tuple(
    lazy_regex(pattern)
    for pattern in (
        rf"(?:\S*ld: )?{_FILE}:(?P<at>[\d:]*\(\S+\)): (?P<message>(?:undefined ref|multiple def).*)",  # ld
        rf"{_FILE}:(?P<at>\d+(?::\d+)?): {_NO_FAULT}(?P<message>\S.*)",  # gcc, mypy, flake8 and most others
        rf" *{_FILE}:(?P<at>\d+:\d+) - (?P<message>error.*)",  # pyright, tsc
        rf"{_FILE}\((?P<at>[\d,]+)\) ?: (?P<message>(?:fatal )?error.*)",  # nvcc, MSVC, tsc
        rf"\[ERROR\] {_FILE}:\[(?P<at>[\d,]+)\] (?P<message>.*)",  # Maven
        rf"(?P<at>)(?P<message>[Ww]ould reformat|Fixing):? {_FILE}$",  # black, ruff, pre-commit
    )
)
# rustc and ruff print the message on the line above the place, and ESLint the file above its messages.
PLACE = lazy_regex(rf" *--> {_FILE}:(?P<at>\d+:\d+)")
PLACES_MESSAGE = lazy_regex(rf"{_NO_FAULT}\S")
LISTED = lazy_regex(r" +(?P<at>\d+:\d+) +(?P<message>(?P<level>error|warning) .*)")

ERROR = lazy_regex(
    r"(?:[Ee]rror(?:\[\w+\]| [A-Z]+\d+)?|ERROR|Exception):|^[\w.]+[a-z](?:Error|Exception)$|^E   |^FAILED: "
    r"|undefined reference|^CMake Error|^FAIL(?::| Required)|\.\.Failed$|^\w[\w ]* FAILED$"
    rf"|^UNEXPECTED SUCCESS|{_OTHER_ERRORS}"
)
CHILD_FAILED = LineScanner([r"CalledProcessError|(?i:(return|exit(ed with)?)[ _]?(code|status))"])
# Runners that print a failed test's message on and below such a line, up to an empty one.
MESSAGE_BELOW = lazy_regex(
    r": Failure$|^ +\w+_test\.go:\d+: |' (?:\(\d+\) )?panicked at |^ *● (?!Console)|^ +error: [|>]-?$"
)
END_OF_MESSAGE = lazy_regex(
    r"\[ +[A-Z]+ +\]| *(?:---|===) [A-Z]+|(?:FAIL|PASS|ok)\b|note: |\s+at | +stack: |[> ]+\d+ \|"
)

# How the lines begin that open or close a part of pytest's or unittest's report.
REPORT = lazy_regex(r"[-=_―!\d]|X?FAIL|ERROR|RERUN|X?PASS|SKIPPED")
# Any other title that is as wide as the terminal.
PYTEST_PLUGIN = lazy_regex(r"(?=.{80})(?:-+|=+) (?!Captured|generated|[Ll]ive log|.*coverage).* (?:-+|=+)$")
PYTEST_SUMMARY = lazy_regex(r"(?:FAILED|ERROR) (?:\[[\d.]+s\] )?([^\s\[]+\.py\S*?(?:\[.*?\])?)(?: - (.*))?$")
PYTEST_RERUN = lazy_regex(r"RERUN (\S+::.*)")
PYTEST_STOP = lazy_regex(r"!+ (?:stopping after|Interrupted|xdist.*Interrupted|KeyboardInterrupt)")
UNITTEST_HEADING = lazy_regex(r"(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (\w+ \([\w.]+\).*)")
END_OF_TRACEBACK = lazy_regex(
    r"-+ (?:Captured|generated|coverage|Log)|={70}$|Ran \d+ tests? in|Std(?:out|err):$"
)
END_OF_RERUN = lazy_regex(r"(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS) ")
FRAME = lazy_regex(r' *File "([^"]+)", line |(\S+\.\w+):\d+:(?: in \S+| \w+| ?)$')
# Most of a traceback: empty lines, and indented ones that are no frame, rule or margin.
INDENTED = lazy_regex(rb"""(?: *+\n| {1,200}+(?!File ")[A-Za-z\d"'#:@()\[\]{}][^\r\n]{0,1000}+\n)++""")
# The margins of an exception group and of a doctest's source.
MARGIN = lazy_regex(r"^ +(?:\+-.*|[|+] )|^\d{3,}(?= |$)")
NOT_THE_ERROR = lazy_regex(r"\[gw\d+\] |(?:Exception Group )?Traceback \(most|[-_ ]+$|[ ^~]+$")

MAKE_FAILED = lazy_regex(r"g?make(?:\[\d+\])?: (?:\*\*\* (?!Waiting)|Target .* not remade)")
FINISHED = lazy_regex(
    rf"{pytest_lines.TOTALS.pattern}|{MAKE_FAILED.pattern}|FAILED \((?:failures|errors)=|Found \d+ errors?\b"
    r"|ninja: build stopped| *\d+ FAILED TESTS?$|test result: |Errors while running CTest"
)
# Another tool has begun, and its own reports tell how it does.
PROGRESS = lazy_regex(
    r"=+ test session starts|bringing up nodes|(?:\S+\.py )?[.FEsxXR]+ *(?:\[ *\d+%\])?$|\[ *\d+%\] "
    r"|.* \.\.\. ok$|running \d+ tests?$|\[=+\] Running| +Start +\d+: |Test project "
)
# These add nothing to the diagnostics above them, or are not the step's own.
ROUTINE = lazy_regex(
    r"\s*$|[ \d]+[|=](?: |$)| *[\^~]+$|help: |\[\*\] \d+ fixable|No fixes available|\d+ .* generated\.$"
    r"|g?make(?:\[\d+\])?: (?:Entering|Leaving|\*\*\* Waiting)|Process completed with|firstfault: "
)
