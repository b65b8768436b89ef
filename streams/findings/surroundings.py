"""What a stream says around its errors: training progress, the launcher's report and the files it writes."""

import re

from msgspec import Struct

from firstfault.streams.passages import Passage
from firstfault.streams.scanning import LineScanner

MAX_SECTIONS = 24  # with anything to remember; beyond it, one with no failed launch is forgotten first
MAX_OUTPUTS = 3  # for each section
MAX_PATH = 120
_MAX_LINE = 2_000

_STEP, _FINISHED, _FAILED_RANK, _FIRST_RANK, _REPLAY, _LAUNCH_ENDED, _OUTPUT = range(7)
_SCANNER = LineScanner(
    [
        r"global_step: \d|\biteration +\d+/|\[Rank 0\] step=\d|\bstep:? +\d+(?:/\d+)?[ ,|]+(?:train_)?loss",
        r"- +\*\*\*\*\* train metrics \*\*\*\*\*|^\*\*\*\*\* train metrics|^Training completed\.|\[after training is done\]",
        r"Container rank \d+ status failed|failed \(exitcode: -?\d+\) local_rank",
        r"Root Cause \(first observed failure\)|  rank +: \d+ \(local_rank",
        r"--- ERROR LOG DETAIL ---",
        r"LAUNCH INFO .* Exit code -?\d",
        r"(?:output|save|ckpt|checkpoint)[_-](?:dir|path)['\"]?(?: *[:=]| )|--save[ =]|  save \.\.\.|"
        r"(?:[Ss]aving|[Ww]riting) .* (?:to|in|at) [\w.~]*/|\*\*\* \[.*\] Error|^FAILED: ",
    ]
)
_STEP_NUMBER = re.compile(r"(?:global_step: |\biteration +|\bstep[:=]? *)(\d{1,12})")
_PADDLE_FAILURE = re.compile(
    r"Container rank (?P<rank>\d{1,6}) status failed(?:.* code (?P<code>-?\d{1,4}) )?"
)
_TORCH_FAILURE = re.compile(r"exitcode: (?P<code>-?\d{1,4})\) local_rank: (?P<rank>\d{1,6})")
_TORCH_RANK = re.compile(r"rank +: (\d{1,6})")
_OUTPUT_PATH = re.compile(
    r"(?:(?:output|save|ckpt|checkpoint)[_-](?:dir|path)['\"]?(?: *[:=] *| )|--save[ =]|  save \.+ "
    r"|(?:[Ss]aving|[Ww]riting) .*? (?:to|in|at) |\*\*\* \[(?:\S+:\d+: )?|^FAILED: (?:\[code=\d+\] )?)"
    r"['\"]?([\w.~/][\w.~/@+=-]*)"
)


class Death(Struct, array_like=True):
    """A launcher's report of the rank that failed first."""

    rank: int
    code: int | None
    line: int
    text: str


class Context(Struct, omit_defaults=True):
    """What is known about one section."""

    training_step: int | None = None
    training_line: int = 0  # where that step was logged
    finished_line: int | None = None  # where the training said that it was complete
    death: Death | None = None
    replay_first: int | None = None  # the launcher repeats the end of the failed rank's log here
    replay_last: int | None = None  # None while it is still doing so
    root_cause_follows: bool = False  # inside torchrun's summary
    outputs: list[str] = []

    def replays(self, line: int) -> bool:
        return self.replay_first is not None and self.replay_first <= line <= (self.replay_last or line)

    def finished_before(self, line: int) -> bool:
        return self.finished_line is not None and self.finished_line < line


class Surroundings(Struct, omit_defaults=True):
    contexts: dict[int, Context] = {}  # by section


def feed(state: Surroundings, passage: Passage) -> bool:
    """Return whether anything but the training's progress was learned."""
    changed = False
    line, position = passage.line, 0
    hits = _SCANNER.scan(passage.text)
    for index, (kind, start, end) in enumerate(hits):
        if kind == _STEP and index + 1 < len(hits) and hits[index + 1][0] == _STEP:
            continue  # the next line replaces it
        line += passage.text.count(b"\n", position, start)
        position = start
        # A progress bar's line ends with its latest state.
        span = (
            slice(max(start, end - _MAX_LINE), end)
            if kind == _STEP
            else slice(start, min(end, start + _MAX_LINE))
        )
        _note(_context(state, passage.section), kind, line, passage.text[span].decode(errors="replace"))
        changed |= kind != _STEP
    return changed


def _context(state: Surroundings, section: int) -> Context:
    contexts = state.contexts
    if section not in contexts:
        if len(contexts) >= MAX_SECTIONS:
            del contexts[min(contexts, key=lambda index: (contexts[index].death is not None, index))]
        contexts[section] = Context()
    return contexts[section]


def _note(context: Context, kind: int, line: int, text: str) -> None:
    if kind == _LAUNCH_ENDED:
        if context.replays(line):
            context.replay_last = line - 1
    elif context.replays(line):
        return
    elif kind == _STEP:
        steps = _STEP_NUMBER.findall(text)
        context.training_step = int(steps[-1]) if steps else None
        context.training_line, context.finished_line = line, None
    elif kind == _FINISHED:
        context.finished_line = line
    elif kind == _REPLAY:
        context.replay_first, context.replay_last = line, None
    elif kind == _OUTPUT:
        _note_output(context, text)
    else:
        _note_death(context, kind, line, text)


def _note_death(context: Context, kind: int, line: int, text: str) -> None:
    if kind == _FAILED_RANK:
        if report := _PADDLE_FAILURE.search(text) or _TORCH_FAILURE.search(text):
            code = int(report["code"]) if report["code"] else None
            context.death = Death(int(report["rank"]), code, line, text[:200])
    elif "Root Cause" in text:
        context.root_cause_follows = True
    elif context.root_cause_follows and (rank := _TORCH_RANK.search(text)):
        # Unlike the earlier report, the summary gives the global rank.
        context.root_cause_follows = False
        context.death = context.death or Death(0, None, line, text[:200])
        context.death.rank = int(rank[1])


def _note_output(context: Context, text: str) -> None:
    found = _OUTPUT_PATH.search(text)
    path = found[1].rstrip("./") if found else ""
    if path in ("", "None", "null", "is") or len(path) > MAX_PATH:
        return
    if not any(path == known or path.startswith(known + "/") for known in context.outputs):
        # The first are kept as settings name the output folder early; the last is the latest file.
        context.outputs[MAX_OUTPUTS - 1 :] = []
        context.outputs.append(path)
