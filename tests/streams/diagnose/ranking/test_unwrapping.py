import pytest

from tests.support.suspects import routine, suspects_of, traceback, winner

PREFIXES = [
    "(Worker_TP0 pid=41) ERROR 03-01 10:15:02 [worker.py:88] ",
    "(VllmWorker rank=1 pid=41) ",
    "[2026-03-01 10:15:02 DP0 TP1] ",
    "2026-03-01 10:15:02,113 - app.jobs - ERROR - ",
    "[2026-03-01 10:15:02,113][app][ERROR] - ",
    "[rank2]:E0301 10:15:02.113000 811 torch/testing.py:741] ",
    "ERROR:root:",
    "trainer-1  | ",
    "[task 2026-03-01T10:15:02.113Z] 10:15:02     INFO - ",
    "node 12 says> ",
]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_traceback_is_read_under_any_prefix(prefix):
    lines = [prefix + line for line in traceback("app.Unready: the vocabulary is empty")]
    found = winner([*routine(5), *lines, "shutting down"])
    assert (found.text, found.lines[0]) == (lines[-1], 6)


@pytest.mark.parametrize(
    "sample",
    [
        ['{"prompt": "Explain this", "completion": "Segmentation fault (core dumped) means"}'],
        ["Prompt: why does ld say undefined reference to `main'?"],
        ["question: Why do I see this?", "Segmentation fault (core dumped)", "answer: A bad pointer."],
        ["<tool_response>", *traceback("NameError: name 'x' is not defined"), "</tool_response>"],
        ["<|im_start|>user", "a.c:3:1: error: expected ';'", "<|im_end|>"],
        ["[response] Let me try.", *traceback("MemoryError"), "[score] 0.0"],
    ],
)
def test_a_printed_sample_is_data(sample):
    error = "ERROR: the reward has the wrong length"
    for lines in ([error, *sample], [*sample, error]):
        assert [suspect.text for suspect in suspects_of(lines)] == [error]


def test_an_error_that_quotes_a_sample_is_still_an_error():
    lines = traceback("ValueError: no role in {'content': 'hello'}")
    assert winner([*lines, "stopping"]).text == lines[-1]


def test_an_error_in_quoted_code_was_not_raised():
    said = "E722 Do not use bare `except`"
    quoted = ["  --> a.py:4:5", "  |", '4 |     raise MemoryError("CUDA out of memory")', "  |     ^^^^^"]
    assert winner([said, *quoted]).text == said


def test_a_prefix_of_many_numbers_does_not_stall_the_ranker():
    lines = ["1 " * 60 + ">" + line for line in traceback("KeyError: 'a'")]
    assert winner(["7" * 190, *lines]).text == lines[-1]
