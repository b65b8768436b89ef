import signal
import socket
import subprocess

from tests.support.commands import FIRSTFAULT, clean_environment


def heed_ctrl_c():
    """Tests that run in a shell's background inherit an ignored one."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_ends_a_waiting_command_quietly():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        command = [FIRSTFAULT, "gate", "--server", server, "--repo", "example/models", "--pr", "7"]
        options = {"env": clean_environment(), "stderr": subprocess.PIPE, "preexec_fn": heed_ctrl_c}
        with subprocess.Popen(command, **options) as gate, silent.accept()[0] as connection:
            connection.recv(1)
            gate.send_signal(signal.SIGINT)
            assert (gate.communicate()[1], gate.returncode) == (b"", 130)
