"""Paging services on loopback, closed after the test."""

from contextlib import ExitStack, closing

import pytest

from tests.support.programs import program


@pytest.fixture
def paging_service():
    """Call it with a class from `pager_servers`, and perhaps a clock."""
    with ExitStack() as stack:
        yield lambda kind, *clock: stack.enter_context(closing(kind(*clock)))


@pytest.fixture
def mail_server(tmp_path, monkeypatch):
    """Call it with "none", "starttls" or "tls". This process, and those it starts, then trust the server."""
    from tests.support.pager_real import MailServer

    def start(security):
        server = stack.enter_context(closing(MailServer(tmp_path, security)))
        monkeypatch.setenv("SSL_CERT_FILE", server.ca_file)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def alertmanager(tmp_path):
    from tests.support.pager_real import Alertmanager

    path = program("prometheus-alertmanager", "alertmanager")
    with closing(Alertmanager(path, tmp_path / "alertmanager")) as server:
        server.start()
        yield server
