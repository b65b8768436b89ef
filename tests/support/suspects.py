"""Runs the suspects reader on text, without framing."""

from textwrap import dedent

from firstfault.streams.diagnose.passages import Passage, Section
from firstfault.streams.diagnose.ranking import reader
from firstfault.streams.diagnose.rules.ruleset import builtin_rules


def lines_of(text):
    return dedent(text).strip("\n").split("\n") if isinstance(text, str) else list(text)


def routine(count):
    return [f"step {n}: loss 3.{n}, 41.{n % 10} samples per second" for n in range(count)]


def traceback(exception):
    return ["Traceback (most recent call last):", '  File "a.py", line 1, in <module>', "    go()", exception]


def passage(lines, line=1, section=0):
    return Passage(section, None, line, "".join(f"{text}\n" for text in lines).encode())


def read_steps(*steps, rules=None):
    """Read (text, result) for each section. Return the state and the sections."""
    state, sections, line = reader.Suspects(), [], 1
    for index, (text, result) in enumerate(steps):
        lines = lines_of(text)
        reader.feed(state, passage(lines, line, index), rules or builtin_rules())
        sections.append(Section(first_line=line, last_line=line + len(lines) - 1, result=result))
        line += len(lines)
    return state, sections


def suspects_of_steps(*steps, rules=None, passing=()):
    return reader.ranked(*read_steps(*steps, rules=rules), rules or builtin_rules(), frozenset(passing))


def suspects_of(text, result="failure", **options):
    return suspects_of_steps((text, result), **options)


def winner(text, result="failure", **options):
    return suspects_of(text, result, **options)[0]
