"""Records what this version stores, for every later version to open: python -m tests.upgrades.record"""

import argparse
import json
import logging
import os
import re
import shutil
import sys
import tarfile
import tempfile
import tomllib
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import msgspec

from firstfault.cli import job_flags, pattern_cache
from firstfault.cli.config import DEFAULT_DATA
from firstfault.core.events import codec
from firstfault.core.events.system import Tick
from firstfault.core.messages import Topic
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.core.settings.root import parse_settings
from firstfault.producers.agent.spool import Spool
from firstfault.sinks.clickhouse.store import Store
from firstfault.transport.kafka.topics import partitions_of
from tests.support.kafka_broker import make_broker
from tests.upgrades import contents, formats, story
from tests.upgrades.cluster import PARTITIONS, Cluster
from tests.upgrades.playing import play
from tests.upgrades.samples import sample
from tests.upgrades.sites import RUNNERS_SERVER, site_in

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

ROUTES = (
    *(f"/api/v1/jobs?run={run}" for run in (story.FLAKY, story.GATED, story.BROKEN, story.NIGHTLY[-1])),
    f"/api/v1/gate?pr={story.GATED}",
    "/api/v1/baselines/history?case=sft&hardware=A100",
    "/api/v1/baselines/export?case=sft&hardware=A100",
    "/api/v1/incidents?status=all",
    "/api/v1/kpis",
    "/api/v1/flaky",
    "/api/v1/feedback/accuracy",
    "/api/v1/feedback/disputes",
    "/api/v1/search?text=unknown type name",
)
VIEW_ARGUMENTS = {
    "host": story.REPO.host,
    "repo": story.REPO.name,
    "since": "2024-01-01",
    "until": "2025-01-01",
}
# Sentences that a route composes when it is asked. Their wording is not public.
WORDING = ("title", "description", "runbook", "says")
# Processors and tables that the embedded story need not fill. formats.json still describes them.
UNFILLED = {
    "report.results/recording-assembly",  # its state never outlasts an event
    "landings",  # only 0.1.0 wrote it
    "kafka-topics",
    "log-damage",  # only a damaged broker causes it
    "baseline-parts",  # it would make a recording several times as large
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.upgrades.record", description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="only for a version that was never released")
    overwrite = parser.parse_args().overwrite
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    target = HERE / version
    if target.exists() and not overwrite:
        sys.exit(f"{version} is recorded already. If it was never released, give --overwrite.")
    logging.getLogger("firstfault.sinks.dispatcher").setLevel(logging.ERROR)  # the story's pager is down
    pattern_cache.install()
    with tempfile.TemporaryDirectory() as scratch:
        recording = record(Path(scratch))
        shutil.rmtree(target, ignore_errors=True)
        shutil.move(recording, target)
    print(f"Recorded {version}: {sum(file.stat().st_size for file in target.iterdir()) // 1024} KB.")


def record(scratch):
    settings, data = parse_settings(story.SETTINGS, "firstfault.toml"), scratch / DEFAULT_DATA
    play(settings, data)
    with site_in(scratch, story.SETTINGS) as site:
        site.start()
        expected = {"routes": {route: _without_wording(site.get(route)) for route in ROUTES}}
        expected["consumers"] = sorted(site.metric("events"))
        site.stop()
    with closing(Store(settings.clickhouse, data / "store", {})) as store:
        _backdate(store)
        expected["views"] = {view: contents.view_rows(store, view) for view in _public_views(store)}
    with contents.open_log(data) as log:
        log.append(story.unread())
    _check_whole(data)
    _write_spool(scratch / "spool")

    events = [sample(kind) for kind in formats.event_types().values()]
    expected["places"] = {
        e.__struct_config__.tag: [e.topic, e.partition_key] for e in events if not isinstance(e, Tick)
    }
    expected["migrations"] = formats.migration_digests()
    (recording := scratch / "recording").mkdir()
    (recording / "firstfault.toml").write_text(story.SETTINGS)
    (recording / "events.msgpack").write_bytes(msgspec.msgpack.encode([codec.encode(e) for e in events]))
    (recording / "expected.json").write_text(_lines(expected, 3) + "\n")
    (recording / "formats.json").write_text(_lines(formats.describe(), 2) + "\n")
    record_cluster(scratch / "cluster", recording)
    _pack(data, recording / "data.tar.xz")
    _pack(scratch / "spool", recording / "spool.tar.xz")
    return recording


def record_cluster(scratch, recording):
    """The same story through a real worker on Kafka. The archive has its topics, offsets and store."""
    scratch.mkdir()
    with closing(make_broker(scratch)) as broker:
        broker.start()
        settings = KafkaSettings(servers=broker.servers, partitions=PARTITIONS)
        with closing(Cluster(settings)) as cluster, site_in(scratch, story.SETTINGS, cluster) as site:
            states = {f"state.{name.partition('/')[0]}": PARTITIONS for name in formats.state_types()}
            cluster.create({str(topic): partitions_of(settings, topic) for topic in Topic} | states)
            _play_on_cluster(site)
            routes = {route: _without_wording(site.get(route)) for route in ROUTES}
            groups = sorted(site.metric("events"))
            site.stop()
            _require(len(cluster.read(Topic.DEAD_LETTERS)) == 1, "some events on Kafka became dead letters")
            cluster.publish(story.unread(), story.END)
            dump = cluster.dump(groups) | {"routes": routes, "consumers": groups}
    (site.data / "kafka.msgpack").write_bytes(msgspec.msgpack.encode(dump))
    _pack(site.data, recording / "cluster.tar.xz")


def _play_on_cluster(site):
    heard, last_minutes = [], [(story.END - n * story.MINUTE, lambda at: []) for n in range(5)]
    steps = sorted([*story.agenda(heard), *last_minutes], key=lambda step: step[0])
    site.set_time(steps[0][0])
    site.start()
    for at, happen in steps:
        if at > story.END - 10 * story.MINUTE:
            site.pager.faults = [(503, "the pager is down", {"Retry-After": "900"})] * 100
        site.set_time(at)
        site.await_deadlines()
        heard[:] = site.events(Topic.RESULTS)
        site.cluster.publish(happen(at), at)
        site.settle()


def _without_wording(answer):
    if isinstance(answer, dict):
        return {key: _without_wording(value) for key, value in answer.items() if key not in WORDING}
    return list(map(_without_wording, answer)) if isinstance(answer, list) else answer


def _backdate(store):
    """ClickHouse has a clock of its own. Make its rows as old as the story."""
    for table, rows in contents.table_sizes(store).items():
        _require(rows, f"the story puts no row in the table {table}")
        sql = f"ALTER TABLE {table} UPDATE stored_at = {int(story.END)} WHERE 1 SETTINGS mutations_sync = 1"
        store.query(sql)


def _public_views(store):
    """Yield each view that the docs name, as a query would, with any arguments."""
    lines = (line for page in (ROOT / "docs").rglob("*.md") for line in page.read_text().splitlines())
    docs = "\n".join(line for line in lines if "may change" not in line)
    sql = """SELECT name, parameterized_view_parameters.1 FROM system.tables
        WHERE database = currentDatabase() AND engine = 'View' ORDER BY name"""
    for name, parameters in store.query(sql):
        if re.search(rf"`{name}[`(]", docs):
            given = ", ".join(f"{key} = '{VIEW_ARGUMENTS[key]}'" for key in sorted(parameters))
            yield f"{name}({given})" if given else name


def _check_whole(data):
    stateful = {name for name, kind in formats.state_types().items() if formats.keeps_state(kind)}
    idle = stateful - UNFILLED - {processor for processor, _, _ in contents.states(data)}
    _require(not idle, f"the story leaves no state in {sorted(idle)}")
    empty = (
        formats.table_types().keys()
        - UNFILLED
        - {name for (name,) in contents.query_log(data, "SELECT name FROM facts")}
    )
    _require(not empty, f"the story leaves no facts in {sorted(empty)}")
    letters = contents.query_log(data, "SELECT offset FROM events WHERE topic = 'dead-letters'")
    _require(len(letters) == 1, "some of the story's events became dead letters")
    lost = list(contents.Reader().folder(data))
    _require(not lost, "\n".join(lost))


def _write_spool(folder):
    destination = job_flags.destination_key(Namespace(server=RUNNERS_SERVER, kafka=None), {})
    events = story.spooled()
    with closing(
        Spool.open(destination, {"FIRSTFAULT_SPOOL": str(folder)}).begin(events[0].job.run)
    ) as backlog:
        backlog.append(events)


def _lines(value, depth):
    """JSON with a line for each value at that depth, which is both small and fit for a diff."""
    if depth and value and isinstance(value, dict):
        return (
            "{\n" + ",\n".join(f"{json.dumps(k)}: {_lines(v, depth - 1)}" for k, v in value.items()) + "\n}"
        )
    if depth and value and isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(_lines(item, depth - 1) for item in value) + "\n]"
    return json.dumps(value, ensure_ascii=False)


def _pack(folder, archive):
    def anonymous(member):
        return member.replace(mtime=int(story.END), uid=0, gid=0, uname="", gname="", deep=False)

    for path in folder.rglob("*"):
        content = _content(path)
        for local in (folder.parent, ROOT):
            _require(os.fsencode(local) not in content, f"{path.relative_to(folder)} names a local path")
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(folder, folder.name, filter=anonymous)


def _content(path):
    if path.is_symlink():
        return os.fsencode(path.readlink())
    return path.read_bytes() if path.is_file() else b""


def _require(condition, problem):
    if not condition:
        sys.exit(f"Nothing was recorded: {problem}.")


if __name__ == "__main__":
    main()
