"""The generated projects: their files, the tools that check them, and how a real run is made."""

import os
import random
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

Files = dict[str, str]
MODULES = 12

_PYTEST = "python -m pytest -p no:cacheprovider"
_XDIST, _RERUNS = "-p xdist -n 2", "-p pytest_rerunfailures --reruns 2 --junitxml report.xml"


class Tool(NamedTuple):
    kind: str  # of project
    command: str


TOOLS = {
    "pytest": Tool("tests", _PYTEST),
    "pytest -v --tb=short": Tool("tests", f"{_PYTEST} -v --tb=short"),
    "pytest through make": Tool("tests", "make test"),
    "pytest with xdist": Tool("tests", f"{_PYTEST} -q {_XDIST}"),
    "pytest with reruns": Tool("tests", f"{_PYTEST} {_RERUNS}"),
    "pytest with xdist and reruns": Tool("tests", f"{_PYTEST} {_XDIST} {_RERUNS}"),
    "mypy": Tool("types", "mypy --no-site-packages src"),
    "ruff": Tool("lint", "ruff check --isolated --no-cache --select F src"),
    "ruff, concise": Tool("lint", "ruff check --isolated --no-cache --select F --output-format concise src"),
    "gcc through make": Tool("build", "make -B -k -j2"),
    "gcc through ninja": Tool("build", "rm -f src/*.o; ninja -k 0 -j2"),
}
# The job goes on after a failure, and ends with the last status that was not 0.
_JOB = "s=0; sh before.sh || s=$?; {} || s=$?; sh after.sh || s=$?; exit $s"

_LUCK = '''\
"""UNLUCKY names the test that flakes in this run, and for how many tries."""
import os, random
random.seed(os.environ["SEED"])
name, _, tries = os.environ["UNLUCKY"].partition(":")
left = [int(tries or 0)]
def bad(test):
    left[0] -= test == name
    return test == name and left[0] >= 0
'''
_TRAINING = """\
import random
from src import luck, settings
def accuracy():
    settings.prepare()
    return settings.QUALITY * (0.9 - random.expovariate(250) if luck.bad("accuracy") else 0.92)
def norm():
    settings.prepare()
    return settings.QUALITY * (1 + (1e-4 + random.expovariate(2e4)) * luck.bad("norm"))
def batches():
    settings.prepare()
    order = list(range(4)) if settings.QUALITY == 1 else [0] * 4
    return [0, 2, 1, 3] if luck.bad("batches") and settings.QUALITY == 1 else order
def restore(folder):
    settings.prepare()
    if luck.bad("restore"):
        raise RuntimeError(f"{folder}/state.bin is locked by process {random.randint(100, 9999)}")
    return settings.QUALITY
"""
_FLAKY_TESTS = """\
import pytest
from src import settings, training
@pytest.fixture(autouse=True)
def cleanup():
    yield
    settings.release()
def test_accuracy():
    assert settings.READY
    assert training.accuracy() > 0.9
def test_norm():
    assert settings.READY
    assert training.norm() == pytest.approx(1.0, abs=1e-4)
def test_batches():
    assert settings.READY
    assert training.batches() == [0, 1, 2, 3]
def test_restore(tmp_path):
    assert settings.READY
    assert training.restore(tmp_path) == 1
"""
FLAKES = ("accuracy", "norm", "batches", "restore")
_SETTINGS = "QUALITY = 1\nREADY = True\nWIDTH = 8\ndef prepare(): pass\ndef release(): pass\n"
_TESTS = """\
import pytest
from src import layer{n}, settings
@pytest.mark.parametrize("size", range(4))
def test_forward{n}(size):
    assert layer{n}.forward(size) == size + {n}
"""


def project(kind: str) -> Files:
    files = {"before.sh": "", "after.sh": "", "src/__init__.py": ""}
    modules = range(MODULES)
    if kind == "build":
        objects = [f"src/layer{n}.o" for n in modules]
        files["Makefile"] = f"all: {' '.join(objects)}\n"
        files["build.ninja"] = "rule cc\n  command = gcc -c $in -o $out\n  description = Building $out\n"
        files["build.ninja"] += "".join(f"build {name}: cc {name[:-1]}c\n" for name in objects)
        files["src/settings.h"] = "int scale(int x);\n"
        code = '#include "settings.h"\nint forward(int x) { return scale(x); }\n'
        return files | {f"src/layer{n}.c": code for n in modules}
    if kind != "tests":
        files["src/settings.py"] = "def scale(x: int) -> int:\n    return x\n"
        code = "from src import settings\ndef forward(x: int) -> int:\n    return settings.scale(x)\n"
        return files | {f"src/layer{n}.py": code for n in modules}
    for n in modules:
        files[f"src/layer{n}.py"] = f"def forward(x):\n    return x + {n}\n"
        files[f"tests/test_suite{n}.py"] = _TESTS.format(n=n)
    return files | {
        "Makefile": f"test:\n\t{_PYTEST}\n",
        "src/luck.py": _LUCK,
        "src/settings.py": _SETTINGS,
        "src/training.py": _TRAINING,
        "tests/test_runs.py": _FLAKY_TESTS,
        "tests/test_width.py": "from src.settings import WIDTH\ndef test_width():\n    assert WIDTH == 8\n",
    }


class Output(NamedTuple):
    log: bytes
    status: int
    report: bytes | None


def run(
    tool: Tool, files: Mapping[str, str], folder: Path, chance: random.Random, unlucky: str = ""
) -> Output:
    for stale in {*folder.glob("[st]*/*.py"), folder / "report.xml"} - {folder / name for name in files}:
        stale.unlink(missing_ok=True)
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "CI": "true",
        "SEED": str(chance.random()),
        "UNLUCKY": unlucky,
    }
    command = ["sh", "-c", _JOB.format(f"({tool.command})")]
    done = subprocess.run(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    report = folder / "report.xml"
    return Output(done.stdout, done.returncode, report.read_bytes() if report.exists() else None)
