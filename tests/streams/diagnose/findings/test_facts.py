import pytest

from tests.support.marked_logs import first_finding

STACK = """Traceback (most recent call last):
  File "/opt/venv/bin/fit", line 8, in <module>
  File "/home/runner/work/lm/lm/train.py", line 30, in main
  File "/home/runner/work/lm/lm/lm/model.py", line 12, in forward
  File "/opt/venv/lib/python3.12/site-packages/torch/nn/linear.py", line 5, in forward
"""
NOT_CLOSE = """____ TestNorm.test_rms[8] ____
▶9 E       AssertionError: Tensor-likes are not close!
E       Greatest absolute difference: 0.25 at index (3, 4)
tests/test_norm.py:9: AssertionError"""
DUMP = """▶9 Fatal Python error: Segmentation fault
Thread 0x01 (most recent call first):
  File "app/serve.py", line 7 in listen
Current thread 0x02 (most recent call first):
  File "app/ops.py", line 2 in fused
  File "tests/test_ops.py", line 4 in test_fused"""


@pytest.mark.parametrize(
    ("log", "places"),
    [
        (f"{STACK}▶9 KeyError: 1", ["lm/model.py:12", "train.py:30"]),
        (
            f"{STACK}ValueError: a\nTraceback (most recent call last):\n▶9 KeyError: 1",
            ["lm/model.py:12", "train.py:30"],
        ),
        (DUMP, ["app/ops.py:2", "tests/test_ops.py:4"]),
        (
            "tests/test_a.py:4: \n▶9 E   KeyError: 1\napp/a.py:7: KeyError",
            ["app/a.py:7", "tests/test_a.py:4"],
        ),
        ("│ app/cli.py:6 in train     │\n▶9 KeyError: 1", ["app/cli.py:6"]),
        ("▶9 src\\sum.cu(12): error: bad", ["src/sum.cu:12"]),
        ("▶9 ::error title=a,file=./app/a.py,line=3,col=1::a is bad", ["app/a.py:3"]),
        ("▶9 a.BadError: b\n\tat org.junit.Assert.fail(Assert.java:8)\n\tat a.B.c(B.java:3)", ["B.java:3"]),
        ('  File "/usr/lib/python3.11/json/decoder.py", line 3, in decode\n▶9 KeyError: 1', []),
        ("a.cc:4:2:   required from here\n▶9 /usr/include/c++/algo.h:9:1: error: no match", ["a.cc:4"]),
        ("▶9 ERROR: AddressSanitizer: SEGV\n    #0 0x4f in sum(int, int) src/sum.cc:6", ["src/sum.cc:6"]),
        ("▶9 example.com:443: no answer", []),
    ],
)
def test_own_code_is_innermost_first_and_never_a_library(log, places):
    finding = first_finding(log)
    assert list(map(str, finding.own_code)) == places
    words = finding.cause.en + finding.advice.en
    assert "/usr/" not in words
    assert places[0] in words if places else ".py" not in words


@pytest.mark.parametrize(
    ("log", "fact"),
    [
        ("▶9 RuntimeError: mat1 and mat2 shapes cannot be multiplied (4x8 and 16x2)", "(4x8 and 16x2)"),
        (
            '▶9 RuntimeError: Error(s) in loading state_dict for Net:\n\tMissing key(s): "head.bias".',
            "head.bias",
        ),
        ("▶9 ImportError: cannot import name 'a' from 'app.b' (app/b.py)", "from 'app.b'"),
        ("▶9 ValueError: these fields are wrong:\n  rate must be above 0", "rate must be above 0"),
        ("__ test_a __\n▶9 E   FileNotFoundError: [Errno 2] No such file or directory: 'a.json'", "a.json"),
        ("▶9 (Engine pid=5) ERROR 02-01 10:00:09 [core.py:7] no shard is left", "`no shard is left`"),
        ("▶9 FileNotFoundError: Checkpoint file not found: out/last.ckpt", "`out/last.ckpt`"),
        (NOT_CLOSE, "Greatest absolute difference: 0.25"),
        (DUMP, "`test_fused`"),
    ],
)
def test_the_cause_has_the_deciding_fact_in_both_languages(log, fact):
    cause = first_finding(log).cause
    assert fact in cause.en and fact in cause.zh


def test_a_test_gets_its_full_id_without_a_change_of_signature():
    ids = ["tests/test_old.py::TestNorm::test_rms[8]", "tests/test_norm.py::TestNorm::test_rms[8]"]
    finding = first_finding(NOT_CLOSE, tests=ids)
    assert f"`{ids[1]}`" in finding.cause.en
    assert finding.signature == first_finding(NOT_CLOSE).signature


@pytest.mark.parametrize(
    ("log", "advised", "other_log"),
    [
        ("▶9 Segmentation fault", "PYTHONFAULTHANDLER", DUMP),
        ("▶9 NCCL error 'unhandled cuda error'", "NCCL_DEBUG", "▶9 DistBackendError: gloo gave up"),
    ],
)
def test_advice_asks_only_for_what_can_help(log, advised, other_log):
    assert advised in first_finding(log).advice.en
    assert advised not in first_finding(other_log).advice.en
