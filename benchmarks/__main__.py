"""Runs the benchmarks, each in a process of its own: `python -m benchmarks`."""

import subprocess
import sys
from pathlib import Path

# Modules that only serve the others.
_HELPERS = {"__main__", "analyzing", "revisions", "shared"}
# These take 20 minutes each, and say nothing about speed.
_SIMULATIONS = {"blame", "paging"}


def main() -> int:
    failed = []
    for name in sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _HELPERS - _SIMULATIONS):
        print(f"\n== python -m benchmarks.{name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
