"""Runs the installed `firstfault analyze`, as a user would."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

COMMAND = (Path(sys.executable).with_name("firstfault"), "analyze", "--format", "json")


def findings_by_log(logs: Sequence[Path]) -> dict[Path, list[dict[str, Any]]]:
    jobs = json.loads(subprocess.check_output([*COMMAND, *logs]))["jobs"]
    return {Path(job["source"]): job["findings"] for job in jobs}
