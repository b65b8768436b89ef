"""`run --stop-on` around real processes, with no server."""

import json
import subprocess
import sys

import pytest

from firstfault.core.stops import STOPPED
from tests.support.commands import FIRSTFAULT, clean_environment, eventually, firstfault, free_port
from tests.support.framing import exited, script, stamped
from tests.support.stops import working_in

HASTY = "from firstfault.producers.agent import stop; stop.GRACE_SECONDS = 0.5\n"
HASTY += "from firstfault.cli.main import main; main()"
NAN = "import time\nfor step in range(1, 99): print(f'step {step} loss nan')\ntime.sleep(200)"
HANG = ("--stop-on", "hang", "--hang-after", "1s")


def run(folder, *arguments, **env):
    command = [sys.executable, "-c", HASTY, "run", *arguments]
    environment = clean_environment(**env)
    environment.pop("PYTHONUNBUFFERED", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=folder, env=environment, text=True, timeout=120, **pipes)


def test_a_nan_is_stopped_and_the_finished_log_alone_says_why(tmp_path):
    done = run(tmp_path, "--stop-on", "nan,hang", "--", sys.executable, "-c", NAN)
    assert done.returncode == STOPPED
    assert "(--stop-on nan): its losses were not finite from step 1 to 98" in done.stdout
    assert working_in(tmp_path) == []
    (tmp_path / "job.log").write_text(stamped(script("train"), done.stdout, exited(STOPPED)))
    [job] = json.loads(firstfault("analyze", "--format", "json", tmp_path / "job.log").stdout)["jobs"]
    assert [(f["category"], f["rule"]) for f in job["findings"]] == [("loss_nan", "stop.nan")]


def test_a_followed_file_is_watched_too(tmp_path):
    command = ["sh", "-c", '"$0" -c "$1" > rank_1.log', sys.executable, NAN]
    assert run(tmp_path, "--stop-on", "nan", "--follow", "*.log", "--", *command).returncode == STOPPED


def test_no_process_is_left_whatever_it_does_to_get_away(tmp_path):
    escapes = """
        (setsid env -i sh -c 'trap "" TERM; while :; do sleep 200; done' &)
        sleep 200 & kill -STOP $!
        trap 'setsid sleep 200 & echo saved; exit 0' TERM
        sleep 200 & wait
    """
    done = run(tmp_path, *HANG, "--", "sh", "-c", escapes)
    assert (done.returncode, working_in(tmp_path)) == (STOPPED, [])
    assert "it has printed nothing for 1 s" in done.stdout
    assert ") is stopped" in done.stdout
    assert done.stdout.endswith(
        f"saved\n\nfirstfault: stopped the command (--stop-on hang), and exiting with {STOPPED}\n"
    )


def test_the_shell_and_its_other_processes_are_spared(tmp_path):
    inner = f'sleep 200 >/dev/null & echo $! > pid; exec "$0" run {" ".join(HANG)} -- sleep 200'
    shell = f"sh -c '{inner}' \"$0\" 2>/dev/null; echo $?; kill $(cat pid) && echo alive"
    done = subprocess.run(
        ["sh", "-c", shell, FIRSTFAULT], cwd=tmp_path, env=clean_environment(), stdout=subprocess.PIPE
    )
    assert done.stdout.split() == [b"%d" % STOPPED, b"alive"]


@pytest.mark.parametrize("to", ["sys.stdout", "open('rank_0.log', 'w', 1)"])
def test_a_command_that_keeps_printing_ends_as_it_would(tmp_path, to):
    code = f"import sys, time\nto = {to}\nfor _ in range(50): print('.', file=to); time.sleep(0.1)\nexit(7)"
    flags = ["--stop-on", "nan,hang", "--hang-after", "3s", "--follow", "*.log"]
    done = run(tmp_path, *flags, "--", sys.executable, "-c", code)
    assert (done.returncode, "firstfault" in done.stdout) == (7, False)
    eventually(lambda: not working_in(tmp_path), "the helpers' end")


def test_waiting_for_a_slow_reader_is_no_hang(tmp_path):
    shell = f'"$0" run {" ".join(HANG)} -- head -c 3000000 /dev/zero | (sleep 4; wc -c)'
    done = subprocess.run(["sh", "-c", shell, FIRSTFAULT], env=clean_environment(), capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"3000000", b"")


def test_only_the_reasons_given_stop_and_a_silent_server_gives_none(tmp_path):
    where = ["--server", f"http://127.0.0.1:{free_port()}", "--repo", "a/b", "--run", "1", "--job", "sft"]
    command = [sys.executable, "-c", NAN.replace("200", "4")]
    flags = ["--stop-on", "diverged", "--hang-after", "1s"]
    assert run(tmp_path, *where, *flags, "--", *command, FIRSTFAULT_SPOOL=str(tmp_path / "s")).returncode == 0


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--stop-on", "nan,slow"], 2, "not 'slow'"),
        (["--stop-on", "hang", "--hang-after", "5"], 2, "is not a duration"),
        (["--stop-on", "hang", "--hang-after", "0s"], 2, "at least 1s"),
        (["--stop-on", "diverged"], 0, "only --server knows the baseline"),
    ],
)
def test_a_flag_that_cannot_work_is_named(tmp_path, flags, status, words):
    done = run(tmp_path, *flags, "--", "true")
    assert (done.returncode, words in done.stdout) == (status, True)
