"""Paging services on loopback, closed after the test."""

import os
import shutil
from contextlib import ExitStack, closing

import pytest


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

    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs Alertmanager: apt-get install prometheus-alertmanager")
    with closing(Alertmanager(program, tmp_path / "alertmanager")) as server:
        server.start()
        yield server
