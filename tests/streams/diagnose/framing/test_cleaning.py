from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstfault.streams.diagnose.framing.cleaning import clean, without_stamps
from firstfault.streams.diagnose.framing.github import GitHub

CASES = {
    "colours": (b"\x1b[1;38;5;196merror\x1b[0m: x", "error: x"),
    "cursor and private modes": (b"\x1b[?25l\x1b[2Ka\x1b[1A\x1b[0 qb", "ab"),
    "character set": (b"\x1b[31merror\x1b(B\x1b[m\x0f: x", "error: x"),
    "saved cursor": (b"\x1b7a\x1b8\x1bMb", "ab"),
    "title": (b"\x1b]0;building\x07done", "done"),
    "link": (b"\x1b]8;;https://example.com\x1b\\E501\x1b]8;;\x1b\\ long", "E501 long"),
    "device control": (b"\x1bP1$r0m\x1b\\a", "a"),
    "Buildkite's stamp": (b"\x1b_bk;t=1767225600000;dt=3\x07a", "a"),
    "Jenkins's note": (b"by \x1b[8mha:////4Kx+aB/9==\x1b[0mtimer", "by timer"),
    "concealed text that is no note": (b"\x1b[8mhidden\x1b[0m", "hidden"),
    "eight-bit escape": ("\x9b31mred".encode(), "red"),
    "spelled-out colours": (b"^[[1;31mKeyError^[[0m^[[K: 'size' ^", "KeyError: 'size' ^"),
    "a regular expression": (b"grep '^[[:space:]]m'", "grep '^[[:space:]]m'"),
    "escape cut off": (b"a\x1b[3", "a"),
    "title never closed": (b"\x1b]error: x", "error: x"),
    "progress": (b"\r 1%\r\r50%\rloss: nan\r\r", " 1%\r50%\rloss: nan"),
    "progress by cursor": (b"1%\x1b[2K\x1b[1G2%\x1b[60G[ok]", "1%\r2%[ok]"),
    "progress by backspace": (b"1/9\x08\x08\x082/9", "1/9\r2/9"),
    "NULs and bells": (b"\x00\x00e\x00r\x07r", "err"),
    "byte order mark": (b"\xef\xbb\xbfa", "a"),
    "UTF-8 cut off": ("显存不足".encode()[:-1], "显存不\ufffd"),
}


@pytest.mark.parametrize(("line", "expected"), CASES.values(), ids=CASES)
def test_cleans_a_line_and_leaves_its_neighbours(line, expected):
    assert clean("前 ✓\n".encode() + line + b"\nnext\r\n").decode() == f"前 ✓\n{expected}\nnext\n"


PIECES = [bytes([byte]) for byte in b"\x1b\x1b[[]_\\8mG1;\x07\x08\r\r\0a \xff\xc2\x9b\xb4\xed"]
LINES = st.lists(st.sampled_from([*PIECES, b"\x1b[8mha:", b"\x1b[0m", b"^[[", b"\xef\xbb\xbf", "é".encode()]))


@given(st.lists(LINES.map(lambda pieces: b"".join(pieces) + b"\n"), min_size=1))
def test_any_bytes_become_utf8_line_by_line(lines):
    together = clean(b"".join(lines))
    assert together == b"".join(map(clean, lines))
    assert together.decode().count("\n") == len(lines)
    assert b"\x1b" not in together
    assert b"\r\n" not in together


def test_returns_go_from_a_long_text_as_they_do_from_each_line():
    lines = [bytes(letters) + b"\n" for size in range(10) for letters in product(b"a\r", repeat=size)]
    assert clean(b"".join(lines * 2)) == b"".join(map(clean, lines)) * 2


STAMP = b"2026-03-01T10:15:02.1130000Z"


@pytest.mark.parametrize("place", [0, 200, 400])
@pytest.mark.parametrize(
    "odd", [STAMP + b" ", STAMP, STAMP + b"tight", STAMP + b" \rbar", b"", b"no stamp " * 9]
)
def test_stamps_go_from_a_long_text_as_they_do_from_each_line(odd, place):
    lines = [b"2026-03-01T10:15:02.%07dZ part %d\n" % (number, number) for number in range(400)]
    lines.insert(place, odd + b"\n")
    stamp = GitHub().stamp
    together = without_stamps(b"".join(lines), stamp)
    assert together == b"".join(without_stamps(line, stamp) for line in lines)
    assert b"\npart 7\n" in together
