"""How tools print a failure, and how they say that they have finished."""

import re

from firstfault.streams.diagnose.prefixes import LAUNCHER
from firstfault.streams.diagnose.scanning import LineScanner

# torch and NumPy say below an error's first line by how much two arrays differ.
DIFFERENCE = re.compile(r"Mismatched elements: |(?:[Aa]bsolute|[Rr]elative) difference[a-z ]*: ")
_OTHER_ERRORS = (
    r"terminate called|fatal: |Check failed|npm ERR!|: No such file or directory|command not found"
    rf"|key\(s\)|size mismatch for |{DIFFERENCE.pattern}"
)
# The lines that the patterns below could match. Others are read only inside a traceback or after a tool.
SCANNER = LineScanner(
    [
        r"(^|\]|::|: |\| |^#\d+ [\d.]+ )[^ \n:]+\.\w{1,6}:\d+:",
        r"[Ee]rror(\[\w+\]| \w+)?:|ERROR:|Exception:|[a-z](Error|Exception)$|\[(ERROR|error)\]|::error",
        r"--> [^ \n]+:\d|\d:\d+ +(error|warning) |[Ww]ould reformat|Fixing [^ \n]+$|undefined reference",
        rf"multiple definition|UNEXPECTED SUCCESS|    assert |{_OTHER_ERRORS}",
        r"FAIL|Failed$|: Failure$|_test\.go:\d|panicked at|●|CMake Error|(^| )E   |RERUN ",
        r"_ [^\n]+ _+$|― [^\n]+ ―|[-=] [^\n]+ [-=]{3,}$",
        r"! (stopping|Interrupted|xdist|Keyboard)",
        r"\d (passed|failed|errors?)\b[^\n]* in [\d.]+ ?s|Found \d+ error|Ran \d+ tests? in|test result: ",
        r"make(\[\d+\])?: (\*\*\*|Target)|ninja: build stopped|Errors while running CTest",
    ]
)
# Tools' lines also come through launchers, GitHub's matchers, `ctest -V` and Compose.
PREFIX = re.compile(rf"(?:{LAUNCHER}|\d+: |[a-z][\w.-]* +\| )?(?P<flagged>##\[error\]|::error.*?::)?")

_FILE = r"(?P<file>(?:[A-Za-z]:)?[^\s:(]+\.\w{1,6})"
_NO_FAULT = r"(?! *(?:- )?(?:note|warning|remark|info\w*|help|in |required |\w*Warning\b|\w+$))"
DIAGNOSTICS = tuple(
    re.compile(pattern)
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
PLACE = re.compile(rf" *--> {_FILE}:(?P<at>\d+:\d+)")
PLACES_MESSAGE = re.compile(rf"{_NO_FAULT}\S")
LISTED = re.compile(r" +(?P<at>\d+:\d+) +(?P<message>(?P<level>error|warning) .*)")

ERROR = re.compile(
    r"(?:[Ee]rror(?:\[\w+\]| [A-Z]+\d+)?|ERROR|Exception):|^[\w.]+[a-z](?:Error|Exception)$|^E   |^FAILED: "
    r"|undefined reference|^CMake Error|^FAIL(?::| Required)|\.\.Failed$|^\w[\w ]* FAILED$"
    rf"|^UNEXPECTED SUCCESS|{_OTHER_ERRORS}"
)
CHILD_FAILED = re.compile(r"CalledProcessError|(?i:(?:return|exit(?:ed with)?)[ _]?(?:code|status))")
# Runners that print a failed test's message on and below such a line, up to an empty one.
MESSAGE_BELOW = re.compile(
    r": Failure$|^ +\w+_test\.go:\d+: |' (?:\(\d+\) )?panicked at |^ *● (?!Console)|^ +error: [|>]-?$"
)
END_OF_MESSAGE = re.compile(
    r"\[ +[A-Z]+ +\]| *(?:---|===) [A-Z]+|(?:FAIL|PASS|ok)\b|note: |\s+at | +stack: |[> ]+\d+ \|"
)

PYTEST_LIST = re.compile(
    r"=+ (test session starts|X?FAILURES|ERRORS|X?PASSES|RERUNS|warnings|slowest|short test|rerun test).* =+$"
)
# Any other title that is as wide as the terminal.
PYTEST_PLUGIN = re.compile(r"(?=.{80})(?:-+|=+) (?!Captured|generated|[Ll]ive log|.*coverage).* (?:-+|=+)$")
PYTEST_HEADING = re.compile(
    r"[_―]+ (?:ERROR (?:collecting|at setup of|at teardown of) |\[doctest\] )?([^_ ].*|_\S.*) [_―]+$"
)
PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) (?:\[[\d.]+s\] )?([^\s\[]+\.py\S*?(?:\[.*?\])?)(?: - (.*))?$")
PYTEST_RERUN = re.compile(r"RERUN (\S+::.*)")
PYTEST_STOP = re.compile(r"!+ (?:stopping after|Interrupted|xdist.*Interrupted|KeyboardInterrupt)")
PYTEST_TOTALS = re.compile(r"(?:=+ )?(?:\d+ [\w ]+, )*\d+ (?:passed|failed|errors?)\b.* in [\d.]+ ?s")
UNITTEST_HEADING = re.compile(r"(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (\w+ \([\w.]+\).*)")
END_OF_TRACEBACK = re.compile(
    r"-+ (?:Captured|generated|coverage|Log)|={70}$|Ran \d+ tests? in|Std(?:out|err):$"
)
END_OF_RERUN = re.compile(r"(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS) ")
FRAME = re.compile(r' *File "([^"]+)", line |(\S+\.\w+):\d+:(?: in \S+| \w+| ?)$')
# The margins of an exception group and of a doctest's source.
MARGIN = re.compile(r"^ +(?:\+-.*|[|+] )|^\d{3,}(?= |$)")
NOT_THE_ERROR = re.compile(r"\[gw\d+\] |(?:Exception Group )?Traceback \(most|[-_ ]+$|[ ^~]+$")

MAKE_FAILED = re.compile(r"g?make(?:\[\d+\])?: (?:\*\*\* (?!Waiting)|Target .* not remade)")
FINISHED = re.compile(
    rf"{PYTEST_TOTALS.pattern}|{MAKE_FAILED.pattern}|FAILED \((?:failures|errors)=|Found \d+ errors?\b"
    r"|ninja: build stopped| *\d+ FAILED TESTS?$|test result: |Errors while running CTest"
)
# Another tool has begun, and its own reports tell how it does.
PROGRESS = re.compile(
    r"=+ test session starts|bringing up nodes|(?:\S+\.py )?[.FEsxXR]+ *(?:\[ *\d+%\])?$|\[ *\d+%\] "
    r"|.* \.\.\. ok$|running \d+ tests?$|\[=+\] Running| +Start +\d+: |Test project "
)
# These add nothing to the diagnostics above them, or are not the step's own.
ROUTINE = re.compile(
    r"\s*$|[ \d]+[|=](?: |$)| *[\^~]+$|help: |\[\*\] \d+ fixable|No fixes available|\d+ .* generated\.$"
    r"|g?make(?:\[\d+\])?: (?:Entering|Leaving|\*\*\* Waiting)|Process completed with|firstfault: "
)
