"""The planted failures: each is a change to `project/`, commands to run, and a label written beforehand.

The labels are model-labelled. Where the categories' names leave a choice, they follow these conventions:
a wrong flag or variable in a step's command is `workflow_config`, a missing program is a `dependency`,
and a program that stops itself with a sentence of its own is an `exception`.
"""

import hashlib
from glob import glob
from pathlib import Path

import msgspec

PLANTS = Path(__file__).with_name("plants")
PROJECT = Path(__file__).with_name("project")


class Plant(msgspec.Struct, forbid_unknown_fields=True):
    cause: str  # part of the line that says what went wrong
    category: str
    run: list[str]  # a job's steps; each runs even if an earlier one failed
    edit: dict[str, list[str]] = {}  # for each file: old text, new text, old text, new text...
    write: dict[str, str] = {}
    bare: bool = False  # the log is the output alone, without what GitHub's runner adds


def is_held_out(name: str) -> bool:
    return int(hashlib.sha256(name.encode()).hexdigest(), 16) % 3 == 0


def load(held_out: bool) -> dict[str, Plant]:
    return {
        name: plant
        for path in sorted(PLANTS.glob("*.toml"))
        for name, plant in msgspec.toml.decode(path.read_bytes(), type=dict[str, Plant]).items()
        if is_held_out(name) == held_out
    }


def files(plant: Plant) -> dict[str, str]:
    """The project with the failure planted in it."""
    # Unlike `Path.glob`, this passes over hidden folders, such as ruff's cache.
    names = sorted(glob("**/*", root_dir=PROJECT, recursive=True))  # noqa: PTH207
    texts = {name: (PROJECT / name).read_text() for name in names if (PROJECT / name).is_file()} | plant.write
    for name, parts in plant.edit.items():
        for old, new in zip(parts[::2], parts[1::2], strict=True):
            if texts[name].count(old) != 1:
                raise ValueError(f"{name} must hold {old!r} exactly once")
            texts[name] = texts[name].replace(old, new)
    return texts
