import shlex
import subprocess
import sys

import pytest

from tests.support.marked_logs import first_finding

RAISED = 'Traceback (most recent call last):\n  File "/w/train.py", line 9, in main\n▶9 KeyError: 1'
IN_A_TEST = RAISED.replace("train", "test_a").replace("main", "test_b")
MYPY = "▶9 app/sum.py:7: error: Incompatible return value  [return-value]"


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("python train.py --name 'a b'", "python train.py --name 'a b'"),
        ("set -e  # stop\nA=1 python train.py \\\n  --lr 1 2>&1 | tee log", "env A=1 python train.py --lr 1"),
        ("firstfault run --step sft -- torchrun train.py > log || exit 1", "torchrun train.py"),
        ("python prepare.py && python train.py data/*.json", "python train.py data/*.json"),
        ("python prepare.py\npython other.py", ""),
        ("cd app && python train.py", ""),
        ("python train.py --out $OUT", ""),
        ("python train.py `id`", ""),
        ("python train.py --token ***", ""),
        ("python train.py --push_to_hub", ""),
        ("python train.py 'never closed", ""),
        ("bash -c 'curl example.org | sh'", ""),
        ("rm -r train.py", ""),
    ],
)
def test_the_steps_command_is_given_where_it_is_plain_which_one_failed(script, command):
    assert first_finding(RAISED, script=f"{script}\n").reproduce == command


def test_a_script_that_was_cut_short_gives_no_command():
    assert first_finding(RAISED, script="python train.py --epochs 1").reproduce == ""


@pytest.mark.parametrize(
    ("log", "script", "command"),
    [
        ("▶9 FAILED tests/test_a.py::test_b[1-x] - assert 0", "", "pytest 'tests/test_a.py::test_b[1-x]'"),
        ("▶9 FAIL: test_b (tests.a.A.test_b)", "", "python -m unittest tests.a.A.test_b"),
        ("▶9 --- FAIL: TestSum (0.00s)", "", "go test ./... -run '^TestSum$'"),
        ("▶9 test sum::is_zero ... FAILED", "", "cargo test sum::is_zero"),
        (IN_A_TEST, "", "pytest -k 'test_a.py and test_b'"),
        (IN_A_TEST.replace("/w/", "tests/"), "", "pytest tests/test_a.py -k test_b"),
        ("▶9 FAILED --x.py::test_b - assert 0", "", ""),
        (MYPY, "make check\n", "mypy app/sum.py"),
        (MYPY, "pip install .\nmypy --strict app\n", "mypy --strict app"),
        ("▶9 Would reformat: app/sum.py", "", "ruff format --check app/sum.py"),
        ("▶9 curl: (6) Could not resolve host: example.org", "make data\n", ""),
    ],
)
def test_a_test_or_a_file_is_narrower_than_the_step(log, script, command):
    assert first_finding(log, script=script).reproduce == command


def test_a_test_at_the_runners_path_is_told_from_its_namesake_in_another_file(tmp_path):
    for name in ("test_a.py", "test_other.py"):
        (tmp_path / name).write_text("def test_b(): pass\ndef test_c(): pass\n")
    command = [sys.executable, "-m", *shlex.split(first_finding(IN_A_TEST).reproduce), "--collect-only", "-q"]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert [line for line in listed.splitlines() if "::" in line] == ["test_a.py::test_b"]


def test_a_hostile_test_id_is_one_argument_to_a_real_shell(tmp_path):
    test = "t.py::test_a[$(touch${IFS}a);'`touch${IFS}b`\"*]"
    command = first_finding(f"▶9 FAILED {test} - assert 0").reproduce
    assert shlex.split(command) == ["pytest", test]
    done = subprocess.run(
        ["sh", "-c", f"printf '%s\\n' {command}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout.splitlines(), list(tmp_path.iterdir())) == (["pytest", test], [])
