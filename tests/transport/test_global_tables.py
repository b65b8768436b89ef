from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from firstfault.core.events import codec
from firstfault.core.messages import Topic
from firstfault.transport.embedded.log import EventLog
from firstfault.transport.memory import DELETION_SECONDS, MemoryTables
from tests.support.host_probes import COUNTS

KEYS = st.text("ab/\U0010ffff", max_size=3)


@given(st.lists(st.tuples(KEYS, st.integers(0, 3), st.none() | st.integers(0, 9))), KEYS)
def test_a_scan_gives_the_newest_rows_under_its_prefix_in_order(changes, prefix):
    tables = MemoryTables()
    for key, version, row in changes:
        tables.apply(COUNTS.update(key, row, version=version, at=1))
    newest = {key: row for key, _, row in sorted(changes, key=lambda change: change[1])}
    rows = [(key, row) for key, row in sorted(newest.items()) if key.startswith(prefix) and row is not None]
    assert list(COUNTS.scan(tables, prefix)) == rows


def test_deletions_go_after_a_week_and_a_late_version_stays_away_across_restarts(tmp_path):
    def stored():
        tables = (codec.decode(record.payload) for record in log.records(Topic.TABLES))
        return [update.key for update in tables if update.table == COUNTS.name]

    now, path = [100.0], tmp_path / "log.sqlite"
    gone, old = (COUNTS.update(key, 1, version=1, at=10) for key in ("gone", "old"))
    with closing(EventLog(path, lambda: now[0])) as log:
        log.append([gone, old, COUNTS.update("gone", None, version=2, at=20)])
        log.prune()
        assert stored() == ["gone", "old"]
        now[0] += DELETION_SECONDS
        while log.prune():
            pass
        log.append([gone])
        assert (
            stored()
            == [update.key for update in log.tables.every() if update.table == COUNTS.name]
            == ["old"]
        )
    with closing(EventLog(path, lambda: now[0])) as log:
        log.append([gone])
        assert list(COUNTS.scan(log.tables)) == [("old", 1)]
        log.append([COUNTS.update("gone", 5, version=3, at=now[0])])
        assert list(COUNTS.scan(log.tables)) == [("gone", 5), ("old", 1)]
