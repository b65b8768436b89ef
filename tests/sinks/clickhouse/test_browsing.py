"""What the pages read, embedded and over HTTP."""

import math
from contextlib import closing

import pytest

from firstfault.core.errors import Refused
from firstfault.core.losses import LossCheck
from firstfault.sinks.clickhouse import browsing
from firstfault.sinks.clickhouse.log_view import LINE_BYTES, StoredLog
from firstfault.sinks.clickhouse.read_only import ReadOnlyStore
from tests.support.clickhouse_events import RUN, chunk, write
from tests.support.pages import loss_points


def test_the_pages_reads(store, clickhouse_settings, tmp_path):
    """They are one test, because making a store takes longer than all of them."""
    with closing(ReadOnlyStore(clickhouse_settings, tmp_path / "store", {}, store)) as reader:
        check_limits(reader)
        check_curve(store, reader)
        check_log(store, reader)


def check_limits(reader):
    with pytest.raises(Refused, match=r"took over 0\.1 s"):
        reader.select("SELECT max(sipHash64(number)) FROM numbers(10000000000)", seconds=0.1)
    if not reader.query("SELECT startsWith(version(), '25.8.2.')")[0][
        0
    ]:  # the front cannot make chdb 3 read-only
        with pytest.raises(Refused, match="may only read"):
            reader.select("INSERT INTO job_rows (job) SELECT 'x'")
    assert reader.select("SELECT 1 AS one") == (("one",), [(1,)])


def check_curve(store, reader):
    values = [1.0] * 3_000
    values[1_233], values[2_500] = 9.0, math.nan
    write(store, loss_points(RUN, "sft", values, [1.0] * len(values)))
    curve = browsing.loss_curve(
        reader, RUN, LossCheck(case="sft", hardware="", verdict="drift", stream="console")
    )
    assert len(curve) == browsing.MAX_CURVE_POINTS
    assert [step for step, value, _ in curve if value != 1.0] == [1_234, 2_501]


def check_log(store, reader):
    long, bar = b"a" * 5_000 + b"end", b"1%\r" * 2_000 + b"100%"
    lines = b"\n".join([long, bar, "É\x1b[1mchec \xff".encode(), *[b"Step ok"] * 150]) + b"\n"
    write(store, chunk(lines))
    write(store, chunk(lines))
    log = StoredLog(reader, RUN, "console")
    assert log.last_line() == 153
    assert log.window(1, 2, 0) == [(1, long[:LINE_BYTES], True), (2, bar[-LINE_BYTES:], True)]
    assert log.window(1, 1, 1) == [(1, long, False)]
    assert log.search("échec Ÿ").lines == {3: "Échec ÿ"}
    assert log.search("aend").lines[1].endswith("aaaend")
    assert log.search("%").total == 1
    assert log.search("1m").total == 0
    rest = log.search("step", chosen=104)
    assert (rest.total, rest.earlier, rest.first, rest.last, rest.after(104)) == (150, 100, 4, 153, 105)
