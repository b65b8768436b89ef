"""The wrapper alone, around real processes. Most cases compare with the same command run bare."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support.commands import eventually

DRIVER = """
import os, signal, sys, time
from firstfault.producers.agent import tap, wrapper

def healthy(frames):
    while not frames.closed:
        for frame in frames.read(1):
            if frame.channel in (tap.EXITED, tap.CANCELLED):
                return f"{frame.channel == tap.CANCELLED} {frame.data[0]}" if "tell" in sys.argv[1] else None

def broken(frames):
    raise KeyError("oops")

def crashing(frames):
    os.kill(os.getpid(), signal.SIGKILL)

def stuck(frames):
    time.sleep(60)

def late(frames):
    wrapper_id = int(os.environ["WRAPPER"])
    while os.getppid() == wrapper_id:
        time.sleep(0.01)
    with open("recording", "wb") as file:
        while not frames.closed:
            file.writelines(frame.data for frame in frames.read(1))
    os.rename("recording", "recorded")

tell = hasty = first = healthy
if sys.argv[1] == "first":
    import ctypes
    ctypes.CDLL(None).prctl(36, 1)  # inherit orphans, as a container's first process does
if sys.argv[1] == "late":
    os.environ["WRAPPER"], wrapper.RECORDER_SECONDS = str(os.getpid()), 0.1
if sys.argv[1] == "hasty":
    wrapper.STUCK_READER_SECONDS = 0.1
if sys.argv[1] == "stuck":
    tap.STALL_SECONDS = wrapper.RECORDER_SECONDS = 0.2
if sys.argv[1] == "unborn":
    unborn, wrapper.OutputTap = None, lambda record: 1 / 0
def stop_meanwhile():
    os.kill(os.getpid(), signal.SIGTERM)
    return True, "yes"

wrapper.QUARANTINE_SECONDS = 0.5
answers = {"yes": lambda: (True, "yes"), "never": lambda: time.sleep(60), "bug": lambda: 1 / 0}
answers["stop"] = stop_meanwhile
wrapper.wrap(sys.argv[2:], globals()[sys.argv[1]], answers.get(os.environ.get("ANSWER")))
"""

# Names each signal as it arrives. Unlike a handler, waiting for them misses none.
SIGNAL_COUNTER = """
import os, signal, sys
awaited = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2]
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
if sys.argv[1:]:
    os.setpgid(0, 0)
print("ready", flush=True)
while (number := signal.sigwait(awaited)) != signal.SIGUSR2:
    print(number.name, flush=True)
while info := signal.sigtimedwait(awaited, 0.1):
    print(info.si_signo, flush=True)
"""


def wrapped(*command, recorder="healthy"):
    return [sys.executable, "-c", DRIVER, recorder, *command]


def outcome(command, **options):
    done = subprocess.run(command, capture_output=True, timeout=60, **options)
    return done.returncode, done.stdout, done.stderr


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize(
    "script",
    [
        r"printf 'a\r\n\377\000b'; printf 'no newline' >&2; exit 7",
        "seq 300000; seq 200000 >&2",
        "cat; exit 255",
        "echo dying; kill -TERM $$",
        "kill -KILL $$",
        "ulimit -c 0; kill -SEGV $$",
        "kill -INT $$",
        "yes | head -1",
        "exec grep -E '^Sig(Blk|Ign)' /proc/self/status",
        "exec ls /proc/self/fd",
        "env | sort",
    ],
)
def test_the_command_behaves_as_it_does_bare(script):
    command, options = ["sh", "-c", script], {"input": b"in\0put\n", "env": {"PATH": os.environ["PATH"]}}
    assert outcome(wrapped(*command), **options) == outcome(command, **options)


@pytest.mark.parametrize(
    "call",
    [
        """"$@" sh -c 'for i in $(seq 300); do echo out $i; echo err $i >&2; done' 2>&1""",
        """"$@" sh -c 'echo hello' >&-; echo $?""",
        """"$@" sh -c 'cat; echo oops >&2' <&- 2>&-; echo $?""",
        """"$@" yes | head -1; echo ${PIPESTATUS[0]}""",
        """"$@" sh -c 'echo extra >&7' 7>&1""",
        """trap '' HUP; "$@" sh -c 'kill -HUP $$; echo alive'""",
        """trap '' CHLD; "$@" sh -c 'exit 4'; echo $?""",
        """yes | "$@" head -1; echo ${PIPESTATUS[@]}""",
        """"$@" sh -c '(sleep 0.1; echo late) & echo early'""",
        """"$@" seq 25000 | (sleep 0.8; wc)""",
    ],
)
def test_the_callers_plumbing_works_as_it_does_bare(call):
    assert outcome(["bash", "-c", call, "bash", *wrapped()]) == outcome(["bash", "-c", call, "bash"])


@pytest.mark.parametrize(
    ("answer", "recorder", "status", "expected", "says"),
    [
        ("yes", "healthy", 1, 0, b"exiting with 0 in place of 1, as yes"),
        ("yes", "healthy", 2, 2, b""),
        ("yes", "broken", 1, 1, b"the status 1 stands: recording failed"),
        ("never", "healthy", 1, 1, b"did not answer in time"),
        ("bug", "healthy", 1, 1, b"ZeroDivisionError"),
        ("stop", "healthy", 1, 1, b"the status 1 stands"),
    ],
)
def test_only_a_clear_answer_about_a_whole_log_turns_a_1_into_a_0(answer, recorder, status, expected, says):
    command = wrapped("sh", "-c", f"exit {status}", recorder=recorder)
    code, _, errors = outcome(command, env=os.environ | {"ANSWER": answer})
    assert code == expected
    assert says in errors


def test_commands_that_cannot_start_end_as_in_a_shell(tmp_path):
    script = tmp_path / "script"
    script.write_text("echo no first line $1\n")
    assert outcome(wrapped("no-such-command")) == (
        127,
        b"",
        b"firstfault: no-such-command: command not found\n",
    )
    assert outcome(wrapped(script))[0] == 126
    assert outcome(wrapped(tmp_path))[0] == 126
    script.chmod(0o755)
    assert outcome(wrapped(script, "here")) == (0, b"no first line here\n", b"")


def test_a_non_blocking_stdout_loses_nothing():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen(wrapped("seq", "200000"), stdout=writer), os.fdopen(reader, "rb") as output:
        os.close(writer)
        assert output.read() == outcome(["seq", "200000"])[1]


def test_output_that_cannot_be_written_fails_the_writer():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(wrapped("yes"), stdout=full, stderr=PIPE, timeout=60)
    assert done.returncode != 0
    assert b"No space left" in done.stderr


@pytest.mark.parametrize(
    ("recorder", "warning"),
    [("broken", b"KeyError"), ("crashing", b"unexpectedly"), ("stuck", b"behind"), ("unborn", b"not sent")],
)
def test_a_failing_recorder_costs_one_warning_and_nothing_else(recorder, warning):
    code, output, errors = outcome(
        wrapped("sh", "-c", "head -c 30000000 /dev/zero; exit 3", recorder=recorder)
    )
    assert (code, len(output)) == (3, 30_000_000)
    assert warning in errors
    assert errors.count(b"\n") == 1


def test_a_recorder_that_is_behind_at_the_exit_still_gets_everything(tmp_path):
    code, output, warning = outcome(wrapped("sh", "-c", "seq 900000; exit 3", recorder="late"), cwd=tmp_path)
    assert (code, b"fell behind" in warning) == (3, True)
    eventually((tmp_path / "recorded").exists, "the recording")
    assert (tmp_path / "recorded").read_bytes() == output + bytes([3])


def test_as_a_containers_first_process_we_reap_its_orphans():
    script = "orphan=$(sh -c 'sleep 0.1 >&- & echo $!'); while kill -0 $orphan; do sleep 0.01; done; exit 5"
    assert outcome(wrapped("sh", "-c", script, recorder="first"))[0] == 5


def test_a_background_child_does_not_make_us_keep_the_callers_other_pipes_open(tmp_path):
    os.mkfifo(tmp_path / "go")
    call = """x=$("$@" sh -c 'cat go 3>&- &' 3>&1 >out 2>&1); echo >go; echo over"""
    assert outcome(["bash", "-c", call, "bash", *wrapped()], cwd=tmp_path)[1] == b"over\n"


def test_a_warning_starts_its_own_line():
    assert outcome(wrapped("sh", "-c", "printf x >&2", recorder="tell"))[2] == b"x\nfirstfault: False 0\n"


AWAIT_GO = "for i in $(seq 900); do [ -e go ] && break; sleep 0.05; done"
LATE = f"({AWAIT_GO}; seq 50000; echo crashed >&2) & echo started"
LATE_OUTPUT = b"started\n" + b"".join(b"%d\n" % number for number in range(1, 50001)) + b"crashed\n"


@pytest.mark.parametrize("kind", ["pipe", "non-blocking pipe", "terminal"])
def test_a_background_child_does_not_hold_us_and_loses_no_byte(tmp_path, kind):
    reader, writer = os.openpty() if kind == "terminal" else os.pipe()
    os.set_blocking(writer, kind != "non-blocking pipe")
    subprocess.run(
        wrapped("sh", "-c", LATE), check=True, timeout=30, cwd=tmp_path, stdout=writer, stderr=writer
    )
    os.close(writer)
    (tmp_path / "go").touch()
    output = b""
    with suppress(OSError):  # a terminal's end
        while data := os.read(reader, 512):
            output += data
    os.close(reader)
    assert output == (LATE_OUTPUT.replace(b"\n", b"\r\n") if kind == "terminal" else LATE_OUTPUT)


def test_a_background_childs_output_reaches_a_file(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        subprocess.run(
            wrapped("sh", "-c", LATE), check=True, timeout=30, cwd=tmp_path, stdout=file, stderr=file
        )
    (tmp_path / "go").touch()
    eventually(lambda: (tmp_path / "out").read_bytes() == LATE_OUTPUT, "its output", timeout=20)


def test_an_output_that_a_background_child_has_left_ends_with_us(tmp_path):
    command = wrapped("sh", "-c", f"({AWAIT_GO}; echo late >&2) >&- & echo started")
    with subprocess.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE) as agent:
        assert (agent.stdout.read(), agent.wait(30)) == (b"started\n", 0)
        (tmp_path / "go").touch()
        assert agent.stderr.read() == b"late\n"


def test_a_background_child_that_never_pauses_does_not_hold_us():
    script = "timeout 40 sh -c 'while echo x; do :; done' 2>&- & echo $! >&2"
    done = subprocess.run(wrapped("sh", "-c", script), stdout=subprocess.DEVNULL, stderr=PIPE, timeout=30)
    assert (done.returncode, is_running(int(done.stderr))) == (0, True)
    os.kill(int(done.stderr), signal.SIGTERM)


@pytest.mark.parametrize(("send", "own_group"), [(os.kill, []), (os.killpg, []), (os.killpg, ["own"])])
def test_each_signal_arrives_once(send, own_group):
    command = wrapped(sys.executable, "-c", SIGNAL_COUNTER, *own_group)
    with subprocess.Popen(command, stdout=PIPE, text=True, start_new_session=True) as agent:
        assert agent.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
            send(agent.pid, number)
            assert agent.stdout.readline() == f"{number.name}\n"
        agent.send_signal(signal.SIGUSR2)
        assert (agent.stdout.read(), agent.wait()) == ("", 0)


def test_being_told_to_stop_is_recorded_as_a_cancellation():
    command = wrapped("sh", "-c", "echo ready; exec sleep 60", recorder="tell")
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as agent:
        agent.stdout.readline()
        agent.terminate()
        assert (agent.stderr.read(), agent.wait()) == (b"firstfault: True 143\n", -signal.SIGTERM)
    assert outcome(wrapped("sh", "-c", "kill $$", recorder="tell"))[2] == b"firstfault: False 143\n"


def test_a_reader_that_is_stuck_does_not_keep_us_from_stopping():
    with subprocess.Popen(wrapped("yes", recorder="hasty"), stdout=PIPE) as agent:
        agent.stdout.readline()
        agent.terminate()
        assert agent.wait(30) == -signal.SIGTERM


def test_killing_the_wrapper_kills_the_command():
    with subprocess.Popen(wrapped("sh", "-c", "echo $$; exec sleep 60"), stdout=PIPE) as agent:
        pid = int(agent.stdout.readline())
        agent.kill()
    eventually(lambda: not is_running(pid), "the command to die", timeout=20)


class Terminal:
    """A pseudo-terminal that controls one command, like that of `docker exec -t`."""

    def __init__(self, command):
        self.screen, inner = os.openpty()
        self.resize(30, 100)
        self.process = subprocess.Popen(
            command,
            stdin=inner,
            stdout=inner,
            stderr=inner,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(inner)
        self.shown = b""

    def resize(self, rows, columns):
        fcntl.ioctl(self.screen, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text):
        while text not in self.shown:
            assert select.select([self.screen], [], [], 30)[0], self.shown
            self.shown += os.read(self.screen, 65536)

    def finish(self):
        with suppress(OSError):
            self.expect(b"\0the end, which shows as EIO")
        os.close(self.screen)
        return self.process.wait(30), self.shown


def test_a_terminal_shows_the_same_bytes():
    script = "test -t 0 -a -t 1 -a -t 2 && stty size <&1; echo name?; read name; echo hi $name >&2; seq 20000"
    shown = []
    for command in (["sh", "-c", script], wrapped("sh", "-c", script)):
        terminal = Terminal(command)
        terminal.expect(b"name?\r\n")
        os.write(terminal.screen, b"you\n")
        shown.append(terminal.finish())
    assert shown[0] == shown[1]
    assert shown[1][1].startswith(b"30 100\r\nname?\r\nyou\r\nhi you\r\n1\r\n")


def test_ctrl_c_arrives_once():
    terminal = Terminal(wrapped(sys.executable, "-c", SIGNAL_COUNTER))
    terminal.expect(b"ready\r\n")
    os.write(terminal.screen, b"\x03")
    terminal.expect(b"SIGINT")
    terminal.process.send_signal(signal.SIGUSR2)
    code, shown = terminal.finish()
    assert (code, shown.replace(b"^C", b"")) == (0, b"ready\r\nSIGINT\r\n")


def test_the_command_learns_the_windows_new_size():
    script = "trap 'stty size <&1' WINCH; echo ready; for i in $(seq 900); do sleep 0.05; done"
    terminal = Terminal(wrapped("sh", "-c", script))
    terminal.expect(b"ready")
    terminal.resize(50, 132)
    terminal.expect(b"50 132")
    os.write(terminal.screen, b"\x03")
    assert terminal.finish()[0] == -signal.SIGINT
