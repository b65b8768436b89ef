import subprocess
import sys

import pytest

from firstfault.core.diffs import hunks_of
from firstfault.core.events.verdicts import Verdict
from firstfault.streams.report.change.places import changed_place
from tests.support.changes import FAILURE, PATCH
from tests.support.runners import diagnosis_rig, make_job, run_job

C_PATCH = "@@ -2,2 +2,3 @@\n int main(void) {\n+    tensor weights;\n     return 0;"
GCC = "ops/rope.c:{n}:5: error: unknown type name 'tensor'\n    {n} |     {code}\n      |     ^~~~~~\n"
MYPY = 'nets/train.py:17: error: Name "config" is not defined  [name-defined]\n'


def place(log, patches=None):
    rig = diagnosis_rig()
    run_job(rig, make_job(), log, 1)
    hunks = hunks_of((patches or {"nets/train.py": PATCH}).items())
    found = changed_place(rig.last(Verdict).findings[0], hunks)
    return found and (found.hunk.path, found.line, found.certain)


@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
def test_a_frame_whose_quoted_code_is_in_the_diff_is_certain(prefix):
    log = "".join(prefix + line for line in FAILURE.splitlines(keepends=True))
    assert place(log) == ("nets/train.py", 17, True)


def test_the_installed_copy_of_the_authors_package_counts():
    log = FAILURE.replace("/home/runner/work/models/models", "/venv/lib/python3.12/site-packages")
    assert place(log, {"src/nets/train.py": PATCH}) == ("src/nets/train.py", 17, True)


def test_an_outer_frame_counts_where_the_innermost_is_unchanged():
    log = FAILURE.replace("KeyError", '  File "/w/nets/config.py", line 3, in get\n    return d[k]\nKeyError')
    assert place(log) == ("nets/train.py", 17, True)


def test_a_line_that_the_base_branch_moved_is_found_by_its_code_as_a_guess():
    assert place(FAILURE.replace("line 17", "line 19")) == ("nets/train.py", 17, False)


@pytest.mark.parametrize(
    "log",
    [
        FAILURE.replace('width = config["hidden_size"]', 'heads = config["hidden_size"]'),
        FAILURE.replace("line 17, in main", "line 60, in evaluate"),
        FAILURE.replace("line 17", "line 900"),
        FAILURE.replace("nets/", "vision/"),
        MYPY.replace(":17:", ":30:"),
        MYPY.replace("nets/", ""),
    ],
    ids=["other code", "other function", "too far", "namesake", "outside the hunk", "perhaps a namesake"],
)
def test_lines_that_only_share_a_number_a_text_or_a_name_are_not_the_place(log):
    assert place(log) is None


def test_in_an_unknown_folder_only_code_of_its_own_tells_a_file_from_its_namesakes():
    log = FAILURE.replace("/home/runner/work/models/models/nets", "/workspace")
    assert place(log, {"train.py": PATCH}) == ("train.py", 17, True)
    common = ('width = config["hidden_size"]', "from torch import nn")
    assert place(log.replace(*common), {"train.py": PATCH.replace(*common)}) is None


def test_a_compilers_quote_decides():
    patches = {"ops/rope.c": C_PATCH}
    assert place(GCC.format(n=3, code="tensor weights;"), patches) == ("ops/rope.c", 3, True)
    assert place(GCC.format(n=9, code="tensor weights;"), patches) == ("ops/rope.c", 3, False)
    assert place(GCC.format(n=3, code="tensor bias;"), patches) is None


def test_a_number_alone_is_a_guess_unless_the_file_is_new():
    assert place(MYPY) == ("nets/train.py", 17, False)
    assert place(MYPY, {"nets/train.py": "@@ -0,0 +1,20 @@" + "\n+x = config" * 20}) == (
        "nets/train.py",
        17,
        True,
    )


@pytest.mark.parametrize("style", ["auto", "short", "native"])
def test_real_pytest(tmp_path, style):
    source = "def test_width():\n    width = 3\n    assert width * 2 == 7\n"
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/test_width.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", f"--tb={style}"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    patch = (
        "@@ -1,3 +1,3 @@\n def test_width():\n     width = 3\n-    assert width\n+    assert width * 2 == 7"
    )
    assert place(log, {"nets/test_width.py": patch}) == ("nets/test_width.py", 3, True)
