"""The recorder on an injected clock, with a script in place of the wrapper."""

import time

import pytest

from firstfault.core.events.jobs import CommandFinished, Heartbeat, JobFinished, StreamEnded
from firstfault.core.text.command_paths import CommandPaths
from firstfault.producers.agent.follow import Follower
from firstfault.producers.agent.recorder import MAX_FILE_STREAMS, Recorder
from firstfault.producers.agent.tap import CAUGHT_UP, EXITED, Frame
from firstfault.producers.agent.transcript import Transcript
from tests.support.agent import CONSOLE, JOB, Inbox, text_of


class Take(Inbox):
    """Plays both the wrapper and the shipper. A script yields output, an exit code or seconds of silence."""

    def __init__(self, script, *patterns, command=()):
        super().__init__()
        self.now, self.closed, self._script = 0.0, False, iter(script)
        recorder = Recorder(
            JOB, CONSOLE, self, Follower(patterns), ["s3cr3t-value"], lambda: self.now, command=command
        )
        self.warning = recorder.record(self, time.time())

    def read(self, seconds):
        match next(self._script, None):
            case bytes(output):
                return [Frame(1, time.time(), output), Frame(1, time.time(), CAUGHT_UP)]
            case Frame() as frame:
                return [frame]
            case int(code):
                return [Frame(EXITED, time.time(), bytes([code]))]
            case float(silence):
                self.now += silence
            case None:
                self.closed = True
        return []

    def send(self, events):
        self.publish(events)

    def beat(self, heartbeat):
        self.publish([heartbeat])

    def finish(self, seconds):
        return None


def test_heartbeats_say_how_long_the_command_and_its_files_were_quiet(tmp_path):
    def script():
        yield from (3.0, b"no newline", 7.0, 10.0)
        (tmp_path / "workerlog.1").write_text("alive\n")
        yield from (1.0, 9.0, 0)

    assert [beat.quiet_for for beat in Take(script(), f"{tmp_path}/*").all(Heartbeat)] == [7, 17, 9]


def test_a_killed_wrapper_leaves_the_log_but_no_end():
    take = Take([b"last words"])
    assert text_of(take.events) == b"last words\n"
    assert take.all(CommandFinished | JobFinished) == []


def test_what_waits_for_a_stalled_output_is_bounded_and_never_let_out(monkeypatch):
    monkeypatch.setattr("firstfault.producers.agent.recorder.MAX_HELD_BYTES", 100)
    take = Take([Frame(1, 1.0, b"a\n"), 1.0, 1.0, *[Frame(2, 2.0, b"perhaps a secret\n"), 1.0] * 9, 0])
    assert text_of(take.events) == b"a\n"
    assert "not being read" in take.warning


@pytest.mark.parametrize("method", ["__init__", "add", "release", "close"])
def test_a_bug_in_handling_text_leaves_the_lifecycle_whole(monkeypatch, method):
    monkeypatch.setattr(Transcript, method, lambda *_: int("secret text"))
    take = Take([b"a\n", 10.0, 5])
    assert [type(event) for event in take.events[-3:]] == [Heartbeat, CommandFinished, JobFinished]
    assert "ValueError" in take.warning
    assert "secret" not in take.warning


def test_files_are_read_to_their_end_and_their_number_is_limited(tmp_path):
    def script():
        (tmp_path / "a").write_bytes(b"line\n" * 500_000)
        for rank in range(MAX_FILE_STREAMS):
            (tmp_path / f"workerlog.{rank}").write_text("x")
        yield 0

    take = Take(script(), f"{tmp_path}/*")
    _, *files = take.all(StreamEnded)
    assert (files[0].lines, len(files)) == (500_000, MAX_FILE_STREAMS)
    assert take.all(CommandFinished)[0].streams == tuple(end.stream.id for end in files)
    assert "--follow" in take.warning


def test_a_failed_command_tells_its_paths_but_no_secret():
    command = ["train", "--out", "out/sft", "--token", "a1b2/C3d4E5f6G7h8", "--model", "s3cr3t-value"]
    [failed], [passed] = (Take([code], command=command).all(CommandFinished) for code in (1, 0))
    assert (failed.paths, passed.paths) == (CommandPaths(outputs=("out/sft",)), None)
