"""Another revision of the project, installed beside this one, so that one run can measure both."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


class Revision(NamedTuple):
    name: str
    program: Path  # its `firstfault`


THIS = Revision("this tree", BIN / "firstfault")


def add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", type=installed, metavar="REVISION", help="measure it too, and compare")


def compare(other: Revision | None, what: str, measure: Callable[..., float], *arguments: object) -> None:
    """`measure` takes a revision and the arguments, and gives a cost."""
    cost = measure(THIS, *arguments)
    if other:
        print(f"Against {other.name}, {what}: {cost / measure(other, *arguments):.0%}", flush=True)


def installed(name: str) -> Revision:
    """Each has an environment of its own, with the versions that it pinned."""
    commit = subprocess.check_output(["git", "rev-parse", f"{name}^{{commit}}"], cwd=ROOT, text=True).strip()
    folder = ROOT / ".cache" / "revisions" / commit
    source, environment = folder / "source", folder / "venv"
    program = environment / "bin" / "firstfault"
    if not program.exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        uv = [BIN / "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, environment], check=True)
        options = ["--python", environment, "--compile-bytecode", "--constraint", "constraints.txt"]
        subprocess.run([*uv, "pip", "install", *options, ".[server]"], cwd=source, check=True)
    return Revision(name, program)
