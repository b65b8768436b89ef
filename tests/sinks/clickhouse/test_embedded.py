"""Writes that fail after the engine has found room for them, as when something else fills the disk."""

import multiprocessing
import random
import resource
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager

import pytest

from firstfault.core.errors import Unavailable
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.sinks.clickhouse import embedded
from firstfault.sinks.clickhouse.store import Store
from tests.support.clickhouse_fixtures import DATABASE
from tests.support.commands import eventually


def opened(folder, **settings):
    return closing(Store(ClickHouseSettings(database=DATABASE, **settings), folder, {}))


@contextmanager
def files_cut_at(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def insert(store, key, size=1):
    store.insert("job_rows", [{"job_key": key, "verdict": random.Random(key).randbytes(size)}])


def stored(store):
    return store.query("SELECT job_key, length(verdict) FROM job_rows FINAL ORDER BY job_key")


def an_insert_is_refused_and_can_be_repeated(folder):
    with opened(folder) as store:
        insert(store, "a")
        with files_cut_at(1000), pytest.raises(Unavailable, match="a write to its disk failed"):
            insert(store, "b")
        assert stored(store) == [("a", 1)]
        insert(store, "b")
        assert stored(store) == [("a", 1), ("b", 1)]


def an_insert_is_refused_though_another_thread_noticed_first(folder):
    with opened(folder) as store, pytest.raises(Unavailable), store._guard.confirmed():
        with files_cut_at(1000):
            store.query("INSERT INTO job_rows (job_key) SELECT 'a'")
        store._guard.check()


def a_merge_is_undone_while_nothing_is_inserted(folder):
    def set_aside():
        return list(folder.glob("store/*/*/detached/broken*"))

    embedded.CHECK_SECONDS = 0.1
    with opened(folder) as store:
        insert(store, "a", 30_000)
        insert(store, "b", 30_000)
        lifetime = "SELECT toUInt32(value) FROM system.merge_tree_settings WHERE name = 'old_parts_lifetime'"
        assert store.query(lifetime) == [(60,)]
        with store._guard._checking, files_cut_at(40_000):
            store.query("OPTIMIZE TABLE job_rows FINAL")
        eventually(set_aside, "the broken part to be set aside")
        with store._guard._checking:
            assert stored(store) == [("a", 30_000), ("b", 30_000)]


def a_definition_is_left_alone(folder):
    with opened(folder) as store:
        insert(store, "a")
    with opened(folder, keep_results=86_400) as store, files_cut_at(1000), pytest.raises(Unavailable):
        store.migrate()
    with opened(folder) as store:
        assert stored(store) == [("a", 1)]


@pytest.mark.parametrize(
    "scenario",
    [
        an_insert_is_refused_and_can_be_repeated,
        an_insert_is_refused_though_another_thread_noticed_first,
        a_merge_is_undone_while_nothing_is_inserted,
        a_definition_is_left_alone,
    ],
)
def test_when_a_write_fails(scenario, migrated_folder, tmp_path):
    """The limit on files, and the engine's count of failures, hold for a whole process."""
    folder = shutil.copytree(migrated_folder, tmp_path / "store", symlinks=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(scenario, folder).result()
