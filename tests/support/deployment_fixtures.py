"""The whole product in either mode, with real servers behind it and the stand-in for GitHub."""

from contextlib import closing
from uuid import uuid4

import pytest

from firstfault.core.settings.root import parse_settings
from tests.support.clickhouse_servers import drop_database
from tests.support.commands import clean_environment
from tests.support.servers import Server


class Deployment:
    def __init__(self, request, mode, folder, github, toml="", env=None, github_keys=""):
        self.mode, self.folder, self.github = mode, folder, github
        toml += f'\n[github]\napi_url = "{github.url}"\nwrite_interval = "0s"\n{github_keys}\n'
        self.runner_env = {"FIRSTFAULT_SPOOL": str(folder / "spool")}
        if mode == "cluster":
            name = f"test_{uuid4().hex}"
            self.kafka = request.getfixturevalue("kafka_servers")
            toml += f'[kafka]\nservers = "{self.kafka}"\nprefix = "{name}"\n'
            toml += 'partitions = 4\nsession_timeout = "4s"\n'
            clickhouse = request.getfixturevalue("running_clickhouse")
            toml += f'[clickhouse]\nurl = "{clickhouse.url}"\ndatabase = "{name}"\n'
            self.runner_env["FIRSTFAULT_KAFKA_PREFIX"] = name
        self.settings = parse_settings(toml, "firstfault.toml")
        env = {"FIRSTFAULT_GITHUB_TOKEN": github.token, **(env or {})}
        self.servers = [
            Server(folder / f"worker-{n}", toml, env) for n in range(2 if mode == "cluster" else 1)
        ]
        self.server = self.servers[0]

    def start(self):
        for server in self.servers:
            server.start()
        if self.mode == "cluster":
            # Done once while the workers load, it spares each of them the work.
            with closing(self.open_store()) as store:
                store.migrate()
        for server in self.servers:
            server.ready()
        return self

    def where(self, repo, run, *more):
        destination = ["--kafka", self.kafka] if self.mode == "cluster" else ["--server", self.server.url]
        return [*destination, "--repo", repo, "--run", run, *more]

    def environment(self):
        return clean_environment(**self.runner_env)

    def open_store(self):
        """The embedded store admits one process, so this stops its server."""
        from firstfault.sinks.clickhouse.store import Store

        if self.mode == "embedded":
            self.server.process.terminate()
            assert self.server.process.wait() == 0, self.server.output()
        return Store(self.settings.clickhouse, self.server.folder / "firstfault-data/store", {})

    def close(self):
        for server in self.servers:
            server.kill()
            print(server.output())
        if self.mode == "cluster":
            drop_database(self.settings.clickhouse.url, self.settings.clickhouse.database)


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.kafka)])
def mode(request):
    return request.param


@pytest.fixture
def deployment(request, mode, tmp_path, github):
    with closing(Deployment(request, mode, tmp_path, github)) as deployed:
        yield deployed.start()
