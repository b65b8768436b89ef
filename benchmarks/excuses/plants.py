"""What breaks the base branch, and what pull requests do. Each gives the files that it changes."""

import random
from collections.abc import Callable

from benchmarks.excuses.projects import MODULES, Files

Plant = Callable[[Files, random.Random], Files]

_FAULTS = {
    "tests": (
        "    return x - 1\n",
        "    return {}['scale']\n",
        "    raise RuntimeError(f'no kernel for {x}')\n",
    ),
    "types": ("lr{n}: str = 1\n", "print(missing{n})\n", "forward('{n}')\n"),
    "lint": ("import os as os{n}\n", "print(missing{n})\n", "print(f'step {n}')\n"),
    "build": ("int f{n}(void) {{ return missing{n}; }}\n", "int g{n}(void) {{ return 1 }}\n"),
}


def broken(kind: str, files: Files, chance: random.Random) -> Files:
    """From one failure to several dozen, in any modules but the last."""
    changed = {}
    for module in chance.sample(range(MODULES - 1), chance.choice((1, 2, 4, 9))):
        name, fault = _module(files, module), chance.choice(_FAULTS[kind])
        added = "".join(fault.format(n=n) for n in range(chance.randint(1, 5))) if kind != "tests" else ""
        changed[name] = files[name] + added if added else f"def forward(x):\n{fault}"
    return changed


def harmless(kind: str, files: Files, chance: random.Random) -> Files:
    """It adds a passing test where there are tests, and may move every line of any module."""
    name = _module(files, chance.randrange(MODULES) if chance.random() < 0.1 else MODULES - 1)
    changed = {name: "\n" * chance.randint(1, 9) + files[name]}
    if kind == "tests":
        changed[f"tests/test_feature{chance.randrange(99)}.py"] = "def test_feature():\n    pass\n"
    return changed


def _module(files: Files, number: int) -> str:
    return next(name for name in files if name.startswith(f"src/layer{number}."))


def _setting(old: str, *new: str) -> Plant:
    """No traceback names this file unless it raises, so the changed path gives nothing away."""
    return lambda files, chance: {
        "src/settings.py": files["src/settings.py"].replace(old, chance.choice(new))
    }


def _script(name: str, *lines: str) -> Plant:
    return lambda files, chance: {name: chance.choice(lines) + "\n"}


def _new_diagnostic(kind: str) -> Plant:
    def plant(files: Files, chance: random.Random) -> Files:
        name = _module(files, chance.randrange(MODULES))
        return {name: files[name] + chance.choice(_FAULTS[kind]).format(n=chance.randint(10, 99))}

    return plant


def _repeated_diagnostic(files: Files, chance: random.Random) -> Files:
    name = max((name for name in files if name.startswith("src/layer")), key=lambda name: len(files[name]))
    return {
        name: files[name]
        + files[name].splitlines(keepends=True)[-1]
        + "lr = missing\n" * (len(files[name]) < 90)
    }


def _swapped(kind: str) -> Plant:
    """It mends one file and breaks another, so that the count may even fall."""

    def plant(files: Files, chance: random.Random) -> Files:
        name = max(
            (name for name in files if name.startswith("src/layer")), key=lambda name: len(files[name])
        )
        mended = {name: files[_module(files, MODULES - 1)]}
        return mended | _new_diagnostic(kind)(files | mended, chance)

    return plant


_LOSSES = (
    'for n in 1 2 3 4 5 6; do echo "loss: $([ $n -lt 3 ] && echo 2.5 || echo nan), global_step: $n"; done'
)
_ANY: dict[str, Plant] = {
    "a silent exit afterwards": _script("after.sh", "exit 3", "exit 4", "exit 70"),
    "a sentence afterwards": _script(
        "after.sh", "echo the export has other weights; exit 1", "echo 2 of 9 examples changed; exit 1"
    ),
    "a crash afterwards": _script("after.sh", "kill -SEGV $$", "kill -ABRT $$", "kill -KILL $$"),
    "an exception before": _script(
        "before.sh", "python -c 'import json; json.loads(\"\")'", "python -c '1/0'"
    ),
}
REGRESSIONS: dict[str, dict[str, Plant]] = {
    "tests": {
        "another test fails": _setting("WIDTH = 8", "WIDTH = 7", "WIDTH = None"),
        "the flaky tests miss by more": _setting(
            "QUALITY = 1", "QUALITY = 0.9", "QUALITY = 0.7", "QUALITY = 0.03"
        ),
        "the flaky tests raise": _setting("def prepare(): pass", "prepare = None", "prepare = {}.popitem"),
        "an earlier assertion fails": _setting("READY = True", "READY = False"),
        "a teardown fails": _setting("def release(): pass", "release = [].pop"),
        "the runner crashes": _setting("def prepare(): pass", "from os import abort as prepare"),
        "a module cannot be imported": _setting("WIDTH = 8", "import missing", "WIDTH = ("),
        "a loss becomes NaN": _script("before.sh", f"{_LOSSES}; exit 1"),
        **_ANY,
    },
    **{
        kind: {
            "a new diagnostic": _new_diagnostic(kind),
            "an old diagnostic once more": _repeated_diagnostic,
            "one mended and one new": _swapped(kind),
            **_ANY,
        }
        for kind in ("types", "lint", "build")
    },
}
REGRESSIONS["types"]["its callers break"] = _setting("x: int", "x: int, y: int")
REGRESSIONS["build"]["its callers break"] = lambda files, chance: {
    "src/settings.h": "int scale(int x, int y);\n"
}
