"""A ClickHouse server for the session, and a database of its own for each test."""

from contextlib import closing
from uuid import uuid4

import pytest

from firstfault.core.settings.clickhouse import ClickHouseSettings
from tests.support.clickhouse_servers import ContainerServer, FrontServer, docker_answers


@pytest.fixture(scope="session")
def running_clickhouse(tmp_path_factory):
    server = ContainerServer() if docker_answers() else FrontServer(tmp_path_factory.mktemp("clickhouse"))
    with closing(server):
        server.start()
        yield server


@pytest.fixture(scope="session")
def clickhouse_url(running_clickhouse):
    return running_clickhouse.url


@pytest.fixture
def clickhouse_server(running_clickhouse):
    """The server behind `clickhouse_url`, to `stop()` and `start()`. It runs again after the test."""
    yield running_clickhouse
    running_clickhouse.start()


@pytest.fixture
def clickhouse_database():
    """A name for the `database` setting that no other test uses."""
    return f"test_{uuid4().hex}"


@pytest.fixture(params=["embedded", "http"])
def clickhouse_settings(request, clickhouse_database):
    url = request.getfixturevalue("clickhouse_url") if request.param == "http" else ""
    return ClickHouseSettings(url=url, database=clickhouse_database)


@pytest.fixture
def store(clickhouse_settings, tmp_path):
    """An empty store. The test runs once embedded and once over HTTP."""
    from firstfault.sinks.clickhouse.store import Store

    with closing(Store(clickhouse_settings, tmp_path / "store", {})) as opened:
        yield opened
