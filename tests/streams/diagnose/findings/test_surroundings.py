import msgspec
from hypothesis import given
from hypothesis import strategies as st

from firstfault.streams.diagnose.findings.surroundings import Surroundings, feed
from firstfault.streams.diagnose.passages import Passage

LINES = [
    "",
    "nothing special",
    "loss: 1.0, global_step: 3",
    "\rloss: 1.0, global_step: 4\rloss: 0.9, global_step: 5",
    " iteration       12/     100 | lm loss: 2.0",
    "[INFO] - ***** train metrics *****",
    "Container rank 1 status failed cmd ['python'] code -11 log log/workerlog.1",
    "LAUNCH INFO 2025-01-01 10:00:00,000 ----- ERROR LOG DETAIL -----",
    "LAUNCH INFO 2025-01-01 10:00:00,000 Exit code -15",
    "failed (exitcode: 1) local_rank: 2 (pid: 7)",
    "Root Cause (first observed failure):",
    "  rank      : 10 (local_rank: 2)",
    "+ exit_code=124",
    "[rank0]: Traceback (most recent call last):",
    "shard 1 is empty " * 30,
    "output_dir : /w/out/a",
    "global_step: 7 Saving the model to /w/out/b",
    "Please NOTE: device: 0",
    r"KeyError: 'DataLoader worker(0) caught KeyError with message:\nKeyError: 1'",
]


def passage(section, line, lines):
    return Passage(section, None, line, "".join(f"{text}\n" for text in lines).encode())


@given(st.lists(st.lists(st.sampled_from(LINES), min_size=1, max_size=5), max_size=10))
def test_where_passages_are_cut_changes_nothing(pieces):
    whole, cut, line = Surroundings(), Surroundings(), 1
    feed(whole, passage(0, 1, [text for piece in pieces for text in piece]))
    for piece in pieces:
        feed(cut, passage(0, line, piece))
        cut = msgspec.msgpack.decode(msgspec.msgpack.encode(cut), type=Surroundings)
        line += len(piece)
    assert cut == whole


def test_the_state_is_bounded_and_keeps_a_failed_launch():
    state = Surroundings()
    feed(state, passage(0, 1, [LINES[6]]))
    for section in range(1, 300):
        outputs = [f"output_dir: /{number}/{'x' * 110}" for number in range(10)]
        feed(state, passage(section, section * 100, [*outputs, LINES[-1] + "y" * 9_000]))
    assert len(msgspec.msgpack.encode(state)) < 20_000
    assert state.contexts[0].death.code == -11


def test_training_progress_alone_asks_for_no_new_reading():
    state = Surroundings()
    assert not feed(state, passage(0, 1, LINES[:4]))
    assert state.contexts[0].training_step == 5
    assert feed(state, passage(0, 5, [LINES[6]]))
