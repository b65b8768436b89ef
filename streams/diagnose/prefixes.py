"""What launchers, build tools and loggers put before another program's lines.

Stored signatures leave out `LAUNCHER`, `TIME` and `DATE`, so changing those gives failures new ones.
"""

# Who printed the line: a rank of torchrun or mpirun, a step of BuildKit, or a process of Ray.
LAUNCHER = r"\[(?:rank|default)?\d+(?:,\d+)?\](?:<std\w+>)?: ?|#\d+ [\d.]+ |\(\w+ pid=[^)\n]*\) ?"
TIME = r"\[?\d\d:\d\d:\d\d[\d.,]*\]? ?"
DATE = r"\[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?|[IWEF]\d{4} [\d:.]+ +\d+"  # with a time; the second is glog's
# As srun, ctest and Valgrind number lines. A message can start like this too.
NUMBERED = r"\d{1,4}: (?![ \d])|==\d+== "
# Others that pass on a process's lines: Ray and vLLM with more fields, Compose, kubectl and task runners.
RELAY = (
    r"\((?:[\w.=:-]+ )*pid=[^)\n]*\) ?|(?=[\w.-]++ ++\|)[\w.-]+[-_]\d+ +\| "
    r"| *+[a-z]++ ++\| (?=\d{4}[-/]\d\d)|\[pod/[^\]\n]+\] |\[\w+ \d{4}-[\dT:.Z -]+\] "
)

_CLOCK = r"(?:(?:\d{4}[-/])?\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?"
_LEVEL = r"(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b"
_FIELD = r"(?: ?\[[^\]\n]{1,60}\]| +(?:[-|] )?[\w.:]+(?= +[-|] ))"  # a logger's name, a thread or a place
_FIELDS = rf"{_FIELD}{{0,3}}?[ |-]*\[? *{_LEVEL} *\]?{_FIELD}{{0,3}}(?: +[-|]+|:)?"
# What a logger puts before its message. The level's own word is not enough: many messages start with one.
LOGGER = (
    r"(?=[\[\d]| *+[A-Z][A-Z\d])(?:"  # all start so, and most lines do not
    rf"\[?[IWEF]\d{{3,4}} {_CLOCK} [^\]\n]+\] |{_CLOCK}: [IWEF] \S+\] "  # glog, and TensorFlow's
    rf"|{_LEVEL}[ :]{_CLOCK}(?: \[[^\]\n]+\]| \S+\]|:[\w.:]+:)? |{_LEVEL} +[\w.:]+\.py:\d+(?:: )? "
    rf"|(?:\[{_CLOCK}[^\]\n]{{0,30}}\]|{_CLOCK})(?:{_FIELDS})? |{_LEVEL}:[\w.]+:| *+{_LEVEL} - )"
)

# The launchers' prefixes that name a rank. The group that matches is its number.
RANK = r"\[(?:rank|default)(\d{1,6})\]|\[\d+,(\d{1,6})\]<std"
