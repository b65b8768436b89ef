import pytest

from firstfault.streams.report.change.files import repository_file

PATHS = ["utils.py", "data/utils.py", "src/nets/moe.py", "a/src/lib.rs", "b/src/lib.rs", "linear.py"]


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("utils.py", ("utils.py", True)),
        ("./data/utils.py", ("data/utils.py", True)),
        ("/home/runner/work/models/models/utils.py", ("utils.py", True)),
        ("/__w/models/models/tests/../data/utils.py", ("data/utils.py", True)),
        ("D:\\a\\models\\models\\data\\utils.py", ("data/utils.py", True)),
        ("/workspace/data/utils.py", ("data/utils.py", True)),
        ("../nets/moe.py", ("src/nets/moe.py", True)),
        ("/workspace/eval/utils.py", ("utils.py", False)),
        ("tests/data/utils.py", ("data/utils.py", False)),
        ("moe.py", ("src/nets/moe.py", False)),
        ("/venv/lib/python3.12/site-packages/nets/moe.py", ("src/nets/moe.py", False)),
        ("/venv/lib/python3.12/site-packages/torch/nn/linear.py", None),
        ("/nets/moe.py", None),
        ("old/nets/moe.py", None),
        ("src/lib.rs", None),
        ("my_utils.py", None),
        ("..", None),
    ],
)
def test_a_logged_path_is_matched_by_its_end(logged, expected):
    assert repository_file(logged, PATHS) == expected
