import signal

import pytest

from tests.support.commands import firstfault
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
