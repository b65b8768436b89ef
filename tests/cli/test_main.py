import gc
import os
import re
import signal
import socket
import subprocess

import pytest

from firstfault.cli.config import add_config_and_data, add_port
from firstfault.cli.main import COMMANDS, dispatch
from firstfault.cli.parser import Parser
from firstfault.core.errors import InputError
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


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    def help_of(*words):
        with pytest.raises(SystemExit, match=r"^0$"):
            dispatch([*words, "--help"])
        text = capsys.readouterr().out
        assert text.startswith(f"usage: firstfault {' '.join(words)} ")
        return text

    for verb in re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(name), re.MULTILINE):
        help_of(name, verb)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ("analyse", "invalid choice: 'analyse'"),
        ("loss", "required: COMMAND; see `firstfault loss --help`"),
        ("loss diff a b --at 1", "unrecognized arguments: --at"),
        ("loss diff a b --atol inf", "--atol: must be a finite number from 0, not 'inf'"),
        ("serve --port 65536", "--port: must be a whole number from 0 to 65535"),
        ("serve --role all", "choose from .?api"),
    ],
)
def test_bad_usage_names_its_cause(argv, cause):
    with pytest.raises(InputError, match=cause):
        dispatch(argv.split())


@pytest.mark.parametrize(
    ("argv", "paths"),
    [("a --job j b", ["a", "b"]), ("--job j -- -a", ["-a"]), ("a --job j -- -b", ["a", "-b"])],
)
def test_flags_may_stand_anywhere_before_two_dashes(argv, paths):
    parser = Parser("test", "", argv.split())
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--job")
    assert vars(parser.parse()) == {"paths": paths, "job": "j"}


def test_a_flag_wins_over_its_variable_and_an_empty_variable_is_none(monkeypatch):
    for name, value in {"CONFIG": "", "DATA": "elsewhere", "PORT": "80"}.items():
        monkeypatch.setenv(f"FIRSTFAULT_{name}", value)
    parser = Parser("test", "", ["--data", "here"])
    for add in add_config_and_data, add_port:
        add(parser)
    args = parser.parse()
    assert (args.config, args.data.name, args.port) == (None, "here", 80)


@pytest.mark.parametrize("threads", [None, "8"])
def test_loading_a_command_leaves_the_environment_that_a_job_inherits(monkeypatch, threads):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    if threads:
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads)
    with pytest.raises(SystemExit):
        dispatch(["run", "--help"])
    assert (os.environ.get("OPENBLAS_NUM_THREADS"), gc.isenabled()) == (threads, True)
