"""Seeded damage to good input. `FUZZ=100` makes a hundred times as much of it, to look for new faults."""

import os
import random
import re
from contextlib import contextmanager
from copy import deepcopy

SCALE = int(os.environ.get("FUZZ", "1"))

_NUMBERS = b"0 -1 00 65536 4294967296 18446744073709551616 1e308 -1e308 1e999 5e-324 nan inf 1.5 1,5 ".split(
    b" "
)
_NUMBERS += [b"9" * 400, b"9" * 5000, "²".encode(), "٣".encode()]
_PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t\x08\x1b\xff \"'\\/@:,;=#%&|<>()[]{}*?"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\x85", "İ", "长", "\x1b[31m", r"\ud800", r"\u0000")),
    *(byte * 3000 for byte in (b"[", b" ", b"a")),
]
_VALUES = [
    *(None, True, 0, -1, 2**31, 2**47, 2**63, 2**64 - 1, 0.5, -1e308, 1e308, [], {}, [[]], [None]),
    *("", " ", "nan", "\0", "a\nb", "a/b", "../..", "²", "长" * 1000, "a" * 20_000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
]


def seeds(count):
    return map(random.Random, range(count * SCALE))


def mutants(samples, count):
    for chance in seeds(count):
        yield mutated(chance.choice(samples), chance, samples)


def mutated(data, chance, others):
    for _ in range(chance.choice((1, 1, 2, 4))):
        at = chance.randint(0, len(data))
        match chance.randrange(8):
            case 0:
                data = data[:at] + data[at + chance.choice((1, 4, 30, len(data))) :]
            case 1:
                data = data[:at] + chance.randbytes(1) + data[at + 1 :]
            case 2:
                data = data[:at] + chance.choice(_PIECES) + data[at:]
            case 3:
                data = _replaced(rb"[A-Za-z_]+|(?<=\")[^\"\n]*(?=\")", data, [b"", *_PIECES], chance)
            case 4:
                lines = data.splitlines(keepends=True)
                start = chance.randint(0, len(lines))
                borrowed = chance.choice(chance.choice(others).splitlines(keepends=True))
                lines[start : start + chance.randint(0, 2)] = [borrowed] * chance.randint(0, 3)
                data = b"".join(lines)
            case _:
                data = _replaced(rb"\d+(?:\.\d+)?", data, _NUMBERS, chance)
    return data


def _replaced(pattern, data, choices, chance):
    start, end = chance.choice([found.span() for found in re.finditer(pattern, data)] or [(0, 0)])
    return data[:start] + chance.choice(choices) + data[end:]


def altered(document, chance):
    """Return a copy of nested lists and dicts in which one member is odd or gone."""
    document = deepcopy(document)
    holder, key = chance.choice(list(_members(document)))
    alike = [value for value in _VALUES if type(value) is type(holder[key])]
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = deepcopy(chance.choice(chance.choice((alike or _VALUES, _VALUES))))
    return document


def _members(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _members(value[key])


def read_or_refused(read, inputs, refusal):
    """Any other error fails the test. So does damage that is never refused, or that nothing survives."""
    outcomes = set()
    for one in inputs:
        with naming(one):
            try:
                read(one)
                outcomes.add("read")
            except refusal as error:
                assert str(error).strip()
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@contextmanager
def naming(culprit):
    try:
        yield
    except Exception as error:
        error.add_note(f"The input was {culprit!r}")
        raise
