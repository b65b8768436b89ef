"""The README's example, with a real Trainer: `sft` fails, and takes `lora` and `dpo` with it."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import firstfault
from tests.support.framing import exited, script, stamped

LATER = (
    "python fine_tune.py --init out/sft --output_dir out/lora",
    "python fine_tune.py --init out/lora/checkpoint-12 --output_dir out/dpo",
)


@pytest.mark.parametrize(
    ("flags", "category", "fact", "function"),
    [
        ("", "dataloader_crash", "'messages'", "__getitem__"),
        # This one dies before it has made its folder, so the next asks the Hub for a model of that name.
        (" --heads 3", "exception", "must be divisible", "<module>"),
    ],
)
def test_the_first_step_is_the_one_root_cause(runner, tmp_path, flags, category, fact, function):
    shutil.copy(Path(__file__).with_name("project") / "fine_tune.py", tmp_path)
    sft, log = f"python fine_tune.py --output_dir out/sft{flags}", []
    for command in (sft, *LATER):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command.split(), cwd=tmp_path, env=runner, text=True, **streams)
        log += [script(command), done.stdout, exited(done.returncode)]
    (tmp_path / "job.log").write_text(stamped(*log))

    [job] = json.loads(firstfault("analyze", "--format", "json", tmp_path / "job.log").stdout)["jobs"]
    root, *others = job["findings"]
    assert (root["step"], root["category"], root["role"]) == (f"Run {sft}", category, "root_cause")
    assert fact in root["cause"]
    assert (root["own_code"][0]["function"], root["reproduce"]) == (function, sft)
    assert [(f["step"], f["category"], f["caused_by"]) for f in others] == [
        (f"Run {command}", "checkpoint_missing", root["step"]) for command in LATER
    ]
