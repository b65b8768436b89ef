import signal
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.support.commands import FIRSTFAULT, firstfault
from tests.support.servers import Server


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_folder_has_one_server_which_stops_quietly(tmp_path, stop, status):
    server = Server(tmp_path).start()
    try:
        server.ready()
        second = firstfault("serve", "--port", "0", cwd=tmp_path)
        assert second.returncode == 2
        assert second.stderr.startswith("firstfault: another firstfault server is using")
        server.process.send_signal(stop)
        assert server.process.wait(60) == status
        assert server.output().splitlines() == [
            f"firstfault is listening on {server.url} (embedded)",
            f"Its pages are at {server.url}/",
        ]
    finally:
        server.kill()


def test_it_follows_more_jobs_than_its_shell_allowed_files(tmp_path):
    program = tmp_path / "limited"
    program.write_text(f'#!/bin/sh\nulimit -Sn 256\nexec "{FIRSTFAULT}" "$@"\n')
    program.chmod(0o700)
    server = Server(tmp_path, program=program).start()
    with ExitStack() as stack:
        stack.callback(server.kill)
        server.ready()
        for _ in range(300):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", server.port, timeout=60)))
            connection.request("GET", "/healthz")
            assert connection.getresponse().status == 200
