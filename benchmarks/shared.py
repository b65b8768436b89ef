"""Other people's data, which is kept outside the project."""

import os
import sys
from pathlib import Path

CORPUS = Path(os.environ.get("FIRSTFAULT_SHARED", Path(__file__).parents[2] / "shared")) / "corpus"


def corpus_or_skip(part: str = "") -> Path:
    """Return a part of the corpus. Where it is absent, end the benchmark and say why."""
    if not (CORPUS / part).exists():
        print(f"Skipped, since there is no {CORPUS / part}; set FIRSTFAULT_SHARED")
        sys.exit(0)
    return CORPUS / part
