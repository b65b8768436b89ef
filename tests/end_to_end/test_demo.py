import subprocess
import sys

from tests.support.commands import clean_environment
from tests.support.shared_fixtures import ROOT


def test_the_demo_shows_a_cause_its_knock_ons_and_a_green_rerun():
    command = [sys.executable, ROOT / "examples/demo.py", "--days", "2"]
    done = subprocess.run(
        command, env=clean_environment(COLUMNS="200"), input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for said in ("DataLoader crash in sft", "2 later steps failed only because of this", "The job passed"):
        assert said in done.stdout
