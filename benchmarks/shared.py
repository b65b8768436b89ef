"""Other people's data, which is kept outside the project."""

import os
import random
import sys
from pathlib import Path

CORPUS = Path(os.environ.get("FIRSTFAULT_SHARED", Path(__file__).parents[2] / "shared")) / "corpus"


def corpus_or_skip(part: str = "") -> Path:
    """Return a part of the corpus. Where it is absent, end the benchmark and say why."""
    if not (CORPUS / part).exists():
        print(f"Skipped, since there is no {CORPUS / part}; set FIRSTFAULT_SHARED")
        sys.exit(0)
    return CORPUS / part


def corpus_logs() -> list[Path]:
    """Shuffled, since logs of one project compress better side by side than they would arrive."""
    paths = sorted(path for path in corpus_or_skip().rglob("*") if path.suffix in (".log", ".txt", ".out"))
    random.Random(1).shuffle(paths)
    return paths
