import gzip
import json
import subprocess
import sys

import pytest

from tests.support.commands import FIRSTFAULT, firstfault
from tests.support.runners import TRACEBACK


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "train.log"
    path.write_text("loading\n" + TRACEBACK)
    return path


def jobs(*arguments, **options):
    done = firstfault("analyze", "--format", "json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["jobs"]


def test_json_has_every_public_field(log):
    (job,) = jobs(log)
    expected = {"name": "train", "source": str(log), "settled": True, "result": "unknown"}
    assert job.items() >= (expected | {"failed_tests": [], "loss_checks": []}).items()
    finding = job["findings"][0]
    expected = {"category": "exception", "role": "root_cause", "blame": "unknown", "transient": False}
    place = {"step": None, "rank": None, "line": 7, "lines": [2, 7], "text": "KeyError: 'hidden_size'"}
    assert finding.items() >= (expected | place).items()
    assert finding["id"]
    assert finding["signature"]


def test_a_log_reads_the_same_however_it_was_saved(log, tmp_path):
    text = log.read_text()
    forms = {
        "crlf.log": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "wide.log": text.encode("utf-16"),
        "cut.log": text.rstrip().encode(),
        "packed.log.gz": gzip.compress(text.encode()),
    }
    for name, data in forms.items():
        (tmp_path / name).write_bytes(data)
    found = jobs(log, *(tmp_path / name for name in forms), "-", input=text)
    assert len(found) == 6
    assert len({(f["line"], f["text"], f["signature"]) for job in found for f in job["findings"]}) == 1


@pytest.mark.parametrize(
    ("word", "encoding", "flags"),
    [("Größe", "cp1252", ()), ("显存", "gb18030", ()), ("размер", "koi8-r", ("--encoding", "koi8-r"))],
)
def test_a_finding_quotes_the_log_in_its_own_letters(tmp_path, word, encoding, flags):
    (tmp_path / "a.log").write_text(TRACEBACK.replace("hidden_size", word), encoding=encoding)
    (job,) = jobs(tmp_path / "a.log", *flags)
    assert job["findings"][0]["text"] == f"KeyError: '{word}'"


def test_the_terminal_report_shows_text_as_text(tmp_path):
    path = tmp_path / "[red]x.log"
    path.write_text(TRACEBACK.replace("'hidden_size'", "'[/bold]\x1b]0;title\x07'"))
    report = firstfault("analyze", "--explain", path).stdout
    assert "▶ KeyError: '[/bold]'" in report
    assert f"{path}:6" in report
    assert "why: " in report
    assert "\x1b" not in report


def test_a_comment_quotes_less_than_the_team_is_shown(tmp_path):
    secret = "q7Zk2" + "Vb9xT4mWc8Rj1LpH6sYd3"
    lines = [f"##[group]Run deploy {secret}", "shell: /usr/bin/bash -e {0}", "##[endgroup]"]
    lines += [f"bash: {secret}: command not found", "##[error]Process completed with exit code 127."]
    (log := tmp_path / "deploy.log").write_text("".join(f"2026-05-29T10:15:42.1234567Z {x}\n" for x in lines))
    (finding,) = jobs(log)[0]["findings"]
    assert all(secret in finding[field] for field in ("step", "text", "cause"))
    comment = firstfault("analyze", "--format", "markdown", log).stdout
    assert "bash: ***: command not found" in comment
    assert secret not in comment


def test_markdown_in_chinese(log):
    assert firstfault("analyze", "--format", "markdown", "--lang", "zh", log).stdout.startswith(
        "### ❌ `train`：程序异常"
    )


def test_a_passing_log_lowers_what_it_also_prints(tmp_path):
    errors = ["ERROR: the upload of shard 3 failed\n", "ERROR: the schema check failed\n"]
    (tmp_path / "fail.log").write_text(("working\n" * 20).join(["", *errors, ""]))
    for benign, cause in (errors, errors[::-1]):
        (tmp_path / "pass.log").write_text(benign)
        (job,) = jobs(tmp_path / "fail.log", "--passing", tmp_path / "pass.log")
        assert job["findings"][0]["text"] == cause.strip()


def test_a_baseline_gives_a_loss_check(tmp_path):
    (tmp_path / "sft.log").write_text("loss: 4.5, global_step: 1\nloss: 3.0, global_step: 2\n")
    (tmp_path / "gt.txt").write_text("1 4.5\n2 4.0\n")
    (job,) = jobs(tmp_path / "sft.log", "--baseline", tmp_path / "gt.txt")
    (check,) = job["loss_checks"]
    assert (check["verdict"], check["first_mismatch"], check["max_abs_diff"]) == ("diverged", 2, 1.0)


@pytest.mark.parametrize(
    "arguments", [["absent.log"], ["--format", "yaml", "-"], ["--passing", "absent.log", "-"], []]
)
def test_bad_usage_exits_with_2(arguments, tmp_path):
    done = firstfault("analyze", *arguments, cwd=tmp_path, input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr


def test_the_scenarios(shared):
    runs = [shared / "scenarios/cascade", shared / "scenarios/precision"]
    command = [sys.executable, shared / "tools/check_scenario.py", "--command", FIRSTFAULT, *runs]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_precision_comment_leads_with_the_outlier_on_one_screen(shared):
    opening = firstfault("analyze", "--format", "markdown", shared / "scenarios/precision").stdout.split(
        "<details>"
    )[0]
    assert opening.startswith("### ❌ `GLM4.5 lora` on `Integration test (A100)`")
    assert len(opening.splitlines()) < 15


@pytest.mark.parametrize(("ending", "categories"), [("", ["loss_diff"]), (TRACEBACK, ["exception"])])
def test_ranks_that_stop_short_give_one_finding_or_only_their_crash(tmp_path, ending, categories):
    (tmp_path / "gt").write_text("1 4.5\n2 4.0\n")
    (tmp_path / "logs").mkdir()
    for rank in range(2):
        (tmp_path / f"logs/workerlog.{rank}").write_text("loss: 4.5, global_step: 1\n" + ending)
    (job,) = jobs(tmp_path / "logs", "--baseline", tmp_path / "gt")
    assert [check["verdict"] for check in job["loss_checks"]] == ["incomplete"]
    assert [f["category"] for f in job["findings"] if f["category"] != "unknown"] == categories


def test_a_terminal_that_lacks_the_characters_still_gets_the_report(log):
    done = firstfault("analyze", log, "--lang", "zh", env={"PYTHONIOENCODING": "latin-1"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "KeyError: 'hidden_size'" in done.stdout


def test_a_nan_is_named_although_the_job_passed(tmp_path):
    path = tmp_path / "sft.log"
    path.write_text("Started by timer\nstep 1 loss 2.5\nstep 2 loss nan\nFinished: SUCCESS\n")
    report = firstfault("analyze", path).stdout
    assert "✗ sft  passed, but its losses fail their check" in report
    assert "is NaN or infinite at step 2" in report
    assert "forgiven" not in report
    assert "rounding" not in report


@pytest.mark.parametrize(("output", "also_unused"), [("text", []), ("json", ["rich"])])
def test_a_short_log_waits_for_no_module_that_it_does_not_need(tmp_path, output, also_unused):
    (tmp_path / "a.log").write_text(f"✓ 安装\n{TRACEBACK}", encoding="utf-8")
    done = firstfault("analyze", "--format", output, tmp_path / "a.log", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "firstfault.streams.topology" in imported) == (0, True)
    libraries = ["asyncio", "chardet", "httpx", "kafka", "matplotlib", "PIL", "psutil", "sqlite3", "ssl"]
    own = ["sinks", "streams.incidents", "streams.notify", "streams.report.blame", "streams.report.gate"]
    assert imported.isdisjoint([*libraries, *also_unused, *(f"firstfault.{name}" for name in own)])
