"""What a stream says around its errors: training progress, the launcher's report, its files and versions."""

import re
from collections.abc import Callable

from msgspec import Struct, field

from firstfault.core.findings import MAX_EXCERPT, MAX_TEXT
from firstfault.core.stops import STOP_LINE, STOP_WORDS
from firstfault.core.text.regexes import lazy_regex
from firstfault.streams.diagnose.findings import versions
from firstfault.streams.diagnose.findings.last_output import STOP, LastOutput, listen
from firstfault.streams.diagnose.passages import Passage
from firstfault.streams.diagnose.scanning import LineScanner

MAX_SECTIONS = 20  # with anything to remember; beyond it, one with no failed launch is forgotten first
MAX_OUTPUTS = 3  # for each section
MAX_RELAYED = 4
MAX_RANKS = 32  # in each of a section's lists
TIMEOUT_BANNER = "+++ Timeout +++"
_MAX_PATH = 120
_MAX_LINE = 4_000
_TAIL_BYTES = 800

_STEP_NUMBER = lazy_regex(r"(?:global_step: |\biteration +|\bstep[:=]? *)(\d{1,12})")
_PADDLE_DEATH = lazy_regex(r"Container rank (?P<rank>\d{1,6}) status failed(?:.* code (?P<code>-?\d{1,4}) )?")
_TORCH_DEATH = lazy_regex(r"exitcode: (?P<code>-?\d{1,4})\) local_rank: (?P<rank>\d{1,6})")
_TORCH_RANK = lazy_regex(r"rank +: (\d{1,6})")
_SPEAKER = lazy_regex(r"\[(?:rank|default|Rank )(\d{1,6})\]")
# What is printed all the time, or by another rank or the launcher, is not why a rank exited.
_ROUTINE = lazy_regex(
    r"^(?:\s|$|[IWE]\d{4} |\[(?:rank|default)\d|\*\*\*)"
    r"|it/s|s/it|INFO|DEBUG|WARN|Warning|(?i:loss|step|epoch)\W+\d"
)
_STATUS = lazy_regex(r"(?:exit_code=|failed with exit code |'\[' )(\d{1,3})|\(signal: (\d\d?), SIG")
_OUTPUT = lazy_regex(
    r"(?:(?:output|save)[_-](?:dir|path)['\"]?(?: *[:=] *| )|--save[ =]|  save \.+ "
    r"|(?:[Ss]aving|Writing) .{0,100}?\b(?:to|in|at) (?=[\w.~]*/)"
    r"|\*\*\* \[(?:[^ :]+:\d+: )?|^FAILED: (?:\[code=\d+\] )?)"
    r"['\"]?([\w.~/][\w.~/@+=-]*)"
)


class ProcessExit(Struct, array_like=True):
    """A launcher's report of the rank that failed first."""

    rank: int
    code: int | None
    line: int
    text: str
    mirrors_rank_0: bool = False  # the console shows no other rank's output


class Stop(Struct, array_like=True):
    """What our agent said as it stopped the command."""

    reason: str
    line: int
    said: list[str]
    done_line: int = 0


class SectionContext(Struct, omit_defaults=True):
    """What is known about one section."""

    training_step: int | None = None
    training_line: int = 0  # where that step was logged
    finished_line: int | None = None  # where the training said that it was complete
    death: ProcessExit | None = None
    replay_first: int | None = None  # the launcher repeats the end of the failed rank's log here
    replay_last: int | None = None  # None while it is still doing so
    root_cause_follows: bool = False  # inside torchrun's summary
    status: int | None = None  # of a child process; the script or build tool may exit with another
    outputs: list[str] = []
    ranks: set[int] = set()  # that the launcher's summary lists
    raised: set[int] = set()  # the ranks that printed a traceback or a time-out
    timeout_line: int = 0  # where pytest-timeout's dump of the stacks ends
    last_words: tuple[int, str] | None = None  # the line just before the launch fell apart
    stop: Stop | None = None

    @property
    def ended_badly(self) -> bool:
        return self.death is not None or self.stop is not None

    def may_have_raised(self, rank: int) -> bool:
        return rank in self.raised or len(self.raised) == MAX_RANKS

    def replays(self, line: int) -> bool:
        return self.replay_first is not None and self.replay_first <= line <= (self.replay_last or line)

    def finished_before(self, line: int) -> bool:
        return self.finished_line is not None and self.finished_line < line


class Surroundings(Struct, omit_defaults=True):
    contexts: dict[int, SectionContext] = {}  # by section
    started_line: int = 0  # where a training process last started
    # Both ends of lines that hold a worker's whole traceback. Suspects keep only a line's start.
    relayed: dict[int, str] = {}
    tail: bytes = b""  # of the stream so far
    last_output: LastOutput = field(default_factory=LastOutput, name="last_words")
    printed: versions.PrintedVersions = field(default_factory=versions.PrintedVersions)


def _step(context: SectionContext, line: int, text: str) -> None:
    steps = _STEP_NUMBER.findall(text)  # a progress bar's line ends with its latest state
    context.training_step = int(steps[-1]) if steps else None
    context.training_line, context.finished_line, context.last_words = line, None, None


def _finished(context: SectionContext, line: int, _text: str) -> None:
    context.finished_line = line


def _death(context: SectionContext, line: int, text: str) -> None:
    if report := _PADDLE_DEATH.search(text) or _TORCH_DEATH.search(text):
        code = int(report["code"]) if report["code"] else None
        context.death = ProcessExit(int(report["rank"]), code, line, text[:200], report.re is _PADDLE_DEATH)


def _summary(context: SectionContext, line: int, text: str) -> None:
    """Unlike torchrun's earlier report, its summary gives the global rank."""
    if "Root Cause" in text:
        context.root_cause_follows = True
    elif rank := _TORCH_RANK.search(text):
        if context.root_cause_follows:
            context.root_cause_follows = False
            context.death = context.death or ProcessExit(0, None, line, text[:200])
            context.death.rank = int(rank[1])
        elif len(context.ranks) < MAX_RANKS:
            context.ranks.add(int(rank[1]))


def _raised(context: SectionContext, _line: int, text: str) -> None:
    if len(context.raised) < MAX_RANKS:
        context.raised.update(map(int, _SPEAKER.findall(text[:100])[-1:]))


def _timeout(context: SectionContext, line: int, _text: str) -> None:
    context.timeout_line = line


def _stop(context: SectionContext, line: int, text: str) -> None:
    if not (words := STOP_WORDS.match(text)):
        return
    verb, stop = words[1], context.stop
    if verb == "stopping" or (verb and not stop):  # a log's middle may have been cut out
        context.stop = stop = Stop(words[2], line, [text[:MAX_TEXT]])
    if stop and verb == "stopped":
        stop.done_line = line
    elif stop and not verb and sum(map(len, (*stop.said, text))) < MAX_EXCERPT:
        stop.said.append(text[words.end() :])


def _replay(context: SectionContext, line: int, _text: str) -> None:
    context.replay_first, context.replay_last = line + 1, None


def _status(context: SectionContext, _line: int, text: str) -> None:
    if status := _STATUS.search(text):
        context.status = int(status[1]) if status[1] else -int(status[2])


def _output(context: SectionContext, _line: int, text: str) -> None:
    found = _OUTPUT.search(text)
    path = found[1].rstrip("./") if found else ""
    if path in ("", "None", "null", "is") or len(path) > _MAX_PATH:
        return
    if not any(path == known or path.startswith(known + "/") for known in context.outputs):
        # Settings name the output folder early, so the first are kept. The last is the latest file.
        context.outputs[MAX_OUTPUTS - 1 :] = []
        context.outputs.append(path)


_NOTES: dict[str, Callable[[SectionContext, int, str], None]] = {
    r"global_step: \d|\biteration +\d+/|\[Rank 0\] step=\d"
    r"|\bstep:? +\d+(?:/\d+)?[ ,|]+(?:train_)?loss": _step,
    r"(?:^|- +)\*\*\*\*\* train metrics \*|^Training completed\.|\[after training is done\]": _finished,
    r"Container rank \d+ status failed|failed \(exitcode: -?\d+\) local_rank": _death,
    r"Root Cause \(first observed failure\)|: \d+ \(local_rank: ": _summary,
    r"\[(?:rank|default)\d+\]: ?Traceback|\[Rank \d+\] Watchdog caught": _raised,
    re.escape(TIMEOUT_BANNER): _timeout,
    STOP_LINE: _stop,
    r"--- ERROR LOG DETAIL ---": _replay,
    r"^\++ \w*exit_code=\d|Test failed with exit code \d|'\[' 124 -eq 124 |\(signal: 9, SIG": _status,
    r"(?:output|save)[_-](?:dir|path)['\" :=]|--save[ =]|  save \.\.\.|\*\*\* \[|^FAILED: "
    r"|(?:[Ss]aving|Writing) (?:.* )?(?:to|in|at) [\w.~]*/": _output,
}
_HANDLERS = list(_NOTES.values())
_STEP, _STOP = 0, _HANDLERS.index(_stop)
_LAUNCH_ENDED, _STARTED, _RELAYED, _FALLING_APART = range(len(_NOTES), len(_NOTES) + 4)
_CANCELLED, _TABLE, _VERSIONS = range(_FALLING_APART + 1, _FALLING_APART + 4)
_SCANNER = LineScanner(
    [
        *_NOTES,
        r"LAUNCH INFO [\d :,-]+ Exit code -?\d",
        r"Please NOTE: device: \d|tcp_utils\.cc:\d+\] Successfully connected",
        r"DataLoader worker\(\d+\) caught \w+ with message:\\n",
        r"^\[rank\d+\]: Traceback|closing signal SIGTERM|failed \(exitcode: "
        r"|destroy_process_group\(\) was not",
        re.escape(STOP),
        versions.TABLE_LINE,
        *versions.VERSION_LINES,
    ]
)


def feed(state: Surroundings, passage: Passage) -> bool:
    """Return whether anything but the training's progress changed."""
    changed = False
    line, position = passage.line, 0
    if state.printed.in_table:
        versions.read_table(state.printed, passage.text, 0)
    hits = _SCANNER.scan(passage.text)
    listen(state.last_output, passage.text, stops=any(kind == _CANCELLED for kind, _, _ in hits))
    for index, (kind, start, end) in enumerate(hits, 1):
        if kind == _CANCELLED:
            continue
        if kind == _STEP and index < len(hits) and hits[index][0] == _STEP:
            continue  # the next line replaces it
        if kind >= _VERSIONS:
            versions.read_line(state.printed, passage.text[start:end])
            continue
        if kind == _TABLE:
            versions.read_table(state.printed, passage.text, end + 1)
            continue
        line += passage.text.count(b"\n", position, start)
        position = start
        if kind == _FALLING_APART:
            _last_words(_context(state.contexts, passage.section), line, _tail(state, passage.text, start))
            continue
        text = passage.text[start:end]
        if len(text) > _MAX_LINE:
            text = text[: _MAX_LINE // 2] + b" " + text[-_MAX_LINE // 2 :]
        _note(state, passage.section, kind, line, text.decode(errors="ignore"))
        changed |= kind != _STEP
    state.tail = _tail(state, passage.text, len(passage.text))
    return changed


def _tail(state: Surroundings, text: bytes, end: int) -> bytes:
    return (state.tail + text[max(end - _TAIL_BYTES, 0) : end])[-_TAIL_BYTES:]


def _last_words(context: SectionContext, line: int, before: bytes) -> None:
    """The other ranks may get a line or two in between a rank's exit and their own failure."""
    whole_lines = before.decode(errors="ignore").split("\n")[len(before) == _TAIL_BYTES : -1]
    for distance, text in enumerate(reversed(whole_lines[-3:]), 1):
        if not _ROUTINE.search(shown := text.rpartition("\r")[2]):
            context.last_words = line - distance, shown[:MAX_TEXT]
            return


def _note(state: Surroundings, section: int, kind: int, line: int, text: str) -> None:
    if kind == _STARTED:
        state.started_line = line
    elif kind == _RELAYED:
        if len(state.relayed) == MAX_RELAYED:
            del state.relayed[max(state.relayed)]
        state.relayed[line] = text if len(text) <= 600 else f"{text[:150]}\\n{text[-450:]}"
    elif not (context := _context(state.contexts, section)).replays(line) or kind == _STOP:
        if kind != _LAUNCH_ENDED:
            _HANDLERS[kind](context, line, text)
    elif kind == _LAUNCH_ENDED:
        context.replay_last = line - 1


def _context(contexts: dict[int, SectionContext], section: int) -> SectionContext:
    if section not in contexts:
        if len(contexts) >= MAX_SECTIONS:
            del contexts[min(contexts, key=lambda index: (contexts[index].ended_badly, index))]
        contexts[section] = SectionContext()
    return contexts[section]
