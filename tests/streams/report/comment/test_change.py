import pytest
from markdown_it import MarkdownIt

from tests.support.changes import FAILURE, GATE, HEAD, PATCH, comment, push
from tests.support.runners import make_job, pipeline_rig, run_job

LINK = f"[`nets/train.py:17`](https://github.com/example/models/blob/{HEAD}/nets/train.py#L17)"


@pytest.mark.parametrize("settings", ["", GATE], ids=["no gate", "gate"])
@pytest.mark.parametrize("diff_is_late", [False, True])
def test_the_changed_lines_are_shown_with_a_link(settings, diff_is_late):
    rig = pipeline_rig(settings)
    steps = [lambda: push(rig), lambda: run_job(rig, make_job(), FAILURE, 1)]
    for step in reversed(steps) if diff_is_late else steps:
        step()
    opening = comment(rig).split("| Job |")[0]
    assert f"involves {LINK}" in opening
    assert '\n-           width = config["width"]\n+   17      width = config["hidden_size"]  ◀\n' in opening


def test_a_guess_says_so_and_marks_no_line():
    rig = pipeline_rig('[report]\nlanguages = ["zh"]')
    push(rig)
    run_job(rig, make_job(), FAILURE.replace("line 17", "line 19"), 1)
    assert f"可能涉及 {LINK}" in comment(rig)
    assert "日志给出第 19 行" in comment(rig)
    assert "◀" not in comment(rig)


@pytest.mark.parametrize("later", [{"head": "b" * 40}, {"base": "release"}])
def test_the_diff_of_another_head_or_base_is_not_shown(later):
    rig = pipeline_rig()
    push(rig)
    rig.wait(60)
    push(rig, {}, **later)
    run_job(rig, make_job(sha=later.get("head", HEAD)), FAILURE, 1)
    assert "KeyError" in comment(rig)
    assert "```diff" not in comment(rig)


def test_a_path_and_its_lines_stay_text():
    rig, path = pipeline_rig(), "nets/[a](b) @someone`.py"
    push(rig, {path: PATCH + "\n+```\n+<img src=x> ghp_" + "a1B2" * 9})
    run_job(rig, make_job(), FAILURE.replace("nets/train.py", path), 1)
    html = MarkdownIt().render(comment(rig))
    assert '/nets/%5Ba%5D%28b%29%20%40someone%60.py#L17"><code>nets/[a](b) @someone`.py:17</code></a>' in html
    assert "&lt;img src=x&gt;" in html
    assert "a1B2" not in html
