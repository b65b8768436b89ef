"""Findings from logs in which the test plays the ranker.

A line that starts with `▶` and a digit is a suspect, whose score is that many tenths and whose block is
its paragraph.
"""

import re
from textwrap import dedent

from firstfault.core.identity import Step, Stream
from firstfault.streams.diagnose.findings.job import conclude
from firstfault.streams.diagnose.findings.stream import stream_findings
from firstfault.streams.diagnose.findings.surroundings import Surroundings, feed
from firstfault.streams.diagnose.findings.traces import traces
from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.ranking.suspect import Suspect
from firstfault.streams.diagnose.rules.ruleset import builtin_rules


def read_marked(
    log, *, step=None, rank=None, result="failure", exit_code=None, rules=None, script="", tests=()
):
    """Return one stream's findings, its traces by stream id, and its step."""
    marked = dedent(log).strip("\n").split("\n")
    lines = [re.sub(r"^▶\d ", "", line) for line in marked]
    stream = Stream(f"{step}/{rank}", "console" if rank is None else "rank", step=step, rank=rank)
    sections = [Section(step=step, first_line=1, last_line=len(lines), result=result, exit_code=exit_code)]
    sections[0].script = script.encode()
    state = Surroundings()
    feed(state, Passage(0, step, 1, "\n".join([*lines, ""]).encode()))
    suspects = [_suspect(lines, i, int(line[1]) / 10) for i, line in enumerate(marked) if line[:1] == "▶"]
    suspects.sort(key=lambda suspect: -suspect.score)
    findings = stream_findings(suspects, state, sections, stream, rules or builtin_rules(), {0: tests})
    return findings, {stream.id: traces(state, sections)}, Step(step, result) if step else None


def _suspect(lines, index, score):
    first = last = index
    while first > 0 and lines[first - 1]:
        first -= 1
    while last + 1 < len(lines) and lines[last + 1]:
        last += 1
    block = tuple((i + 1, lines[i][:300]) for i in range(first, last + 1))
    span = first + 1, last + 1
    return Suspect(section=0, line=index + 1, text=lines[index][:300], lines=span, block=block, score=score)


def concluded(*streams, extra=(), result="failure", depends_on=None):
    findings = [finding for found, _, _ in streams for finding in found]
    traces = {key: value for _, trace, _ in streams for key, value in trace.items()}
    steps = list(dict.fromkeys(step for _, _, step in streams if step))
    return conclude([*findings, *extra], traces, steps, result, depends_on or {})


def first_finding(log, **options):
    return concluded(read_marked(log, **options))[0]
