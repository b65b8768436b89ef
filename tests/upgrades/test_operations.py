"""Runs the commands of the operations guide as they stand, on the newest recording and real processes.

One server goes through it all, so these tests run in order.
"""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from random import Random

import httpx
import pytest
from msgspec.structs import replace

from firstfault.core.events.jobs import LogChunk
from firstfault.core.identity import Stream
from firstfault.core.settings.root import parse_settings
from firstfault.sinks.clickhouse.store import Store
from firstfault.sinks.clickhouse.writer import store_sinks
from tests.support.clickhouse_servers import FrontServer
from tests.support.commands import FIRSTFAULT, clean_environment, eventually
from tests.support.docs import documented
from tests.upgrades import contents, story
from tests.upgrades.conftest import VERSIONS, Recording
from tests.upgrades.sites import site_in
from tests.upgrades.story import END, MINUTE, REPO

FRESH = 300  # a pull request and its run


def shell(site, phrase):
    environment = clean_environment(**site.env)
    environment["PATH"] = f"{Path(FIRSTFAULT).parent}:{environment['PATH']}"
    command = ["sh", "-ec", documented("guides/operations.md", "sh", phrase)]
    return subprocess.run(command, cwd=site.folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operated")
    Recording(VERSIONS[-1]).unpack("data", folder)
    settings = documented("guides/operations.md", "toml", "keep_logs") + story.SETTINGS.partition("\n\n")[2]
    with site_in(folder, settings) as site:
        site.env["TEST_PRUNE_EVERY_TICKS"] = "1"
        site.start()
        # The same error would have the old run's blame revised, and so stored anew.
        log = story.BROKEN_BUILD.replace("unknown type name", "unknown type name in template")
        site.send(story.finished(story.job_of(FRESH, "build"), log, END))
        yield site
        print(site.server.output())


def test_retention_removes_old_lines_and_results_and_keeps_new_ones(site):
    def runs():
        return [match["run"] for match in site.get("/api/v1/search?text=unknown type name")["matches"]]

    eventually(lambda: runs() == [str(FRESH)], "the old lines to go")
    eventually(lambda: not site.get(f"/api/v1/jobs?run={story.BROKEN}")["jobs"], "the old results to go")
    assert site.only_job(FRESH)["result"] == "failure"


def test_the_event_log_shrinks_once_its_text_is_stored(site):
    def size():
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return contents.query_log(site.data, sql)[0][0]

    dice, job, stream = Random(0), story.job_of(FRESH + 1, "noisy", pr=False), Stream("noise", "finished")
    texts = [b"".join(b"%d\n" % dice.getrandbits(3_000) for _ in range(500)) for _ in range(8)]
    site.send(
        LogChunk(at=END, job=job, stream=stream, offset=0, line=1 + 500 * n, data=t)
        for n, t in enumerate(texts)
    )
    assert size() > 1_500_000
    site.set_time(END + 20 * MINUTE)
    eventually(lambda: size() < 750_000, "the log to shrink")
    assert site.get(f"/api/v1/search?text={texts[-1][:40].decode()}")["jobs"] == 1


def test_a_running_server_is_not_backed_up(site):
    refused = shell(site, "tar -czf")
    assert (refused.returncode, refused.stderr) == (1, "flock: failed to get lock\n")
    assert not list(site.folder.glob("*.tar.gz"))


def test_a_restored_backup_gives_the_same_answers_and_repeats_no_comment_or_page(site):
    routes = [f"/api/v1/jobs?run={FRESH}", "/api/v1/search?text=unknown type name", "/api/v1/incidents"]
    routes += [f"/api/v1/gate?pr={story.GATED}", "/api/v1/baselines/export?case=sft&hardware=A100"]
    eventually(lambda: site.pager.accepted and site.github.comments(REPO.name, FRESH), "a page and a comment")
    site.await_deadlines()
    answers = list(map(site.get, routes))
    site.stop()
    sent = len(site.github.writes()), len(site.pager.accepted)

    assert shell(site, "tar -czf").returncode == 0
    assert shell(site, "tar -xzf").returncode == 1  # over the old folder
    shutil.rmtree(site.data)
    assert shell(site, "tar -xzf").returncode == 0
    site.start()
    site.set_time(END + 21 * MINUTE)  # past the time at which an unanswered delivery is repeated
    site.await_deadlines()
    assert list(map(site.get, routes)) == answers
    assert (len(site.github.writes()), len(site.pager.accepted)) == sent

    site.send(
        story.finished(story.job_of(FRESH, "build", attempt=2), "Built.\n", END + 21 * MINUTE, "success")
    )
    eventually(lambda: "✅" in site.github.comments(REPO.name, FRESH)[0]["body"], "the comment to turn green")
    assert len(site.github.comments(REPO.name, FRESH)) == 1


def test_dead_letters_are_listed_and_replayed(site):
    listed, replayed = shell(site, "dead-letters").stdout.splitlines()
    assert listed.endswith("JobReported  an invented fault")
    assert replayed == "Replayed 1 of 1."
    assert site.only_job(story.DEAD)["result"] == "success"


def test_a_cluster_restores_its_store_and_may_then_store_everything_again(tmp_path, monkeypatch):
    def run(sql):
        response = httpx.post(server.url, content=sql, timeout=120, trust_env=False)
        assert response.is_success, response.text

    def store_all():
        for sink in store_sinks(store):
            sink.write(contents.events(tmp_path / "firstfault-data", sink.topic))

    def answers():
        return [sorted(map(str, contents.view_rows(store, view))) for view in ("findings", "log_lines")]

    Recording(VERSIONS[-1]).unpack("data", tmp_path)
    backups = f"<backups><allowed_path>{tmp_path}/backups</allowed_path></backups>"
    (tmp_path / "config.xml").write_text(f"<clickhouse>{backups}</clickhouse>")
    monkeypatch.chdir(tmp_path)  # where the engine looks for it
    with closing(FrontServer(tmp_path / "firstfault-data/store")) as server:
        server.start()
        settings = replace(parse_settings(story.SETTINGS, "").clickhouse, url=server.url)
        with closing(Store(settings, tmp_path, {})) as store:
            store_all()
            assert all(before := answers())
            run(documented("guides/operations.md", "sql", "BACKUP"))
            run("DROP DATABASE firstfault SYNC")
            run(documented("guides/operations.md", "sql", "RESTORE"))
            assert answers() == before
            store_all()
            assert answers() == before
