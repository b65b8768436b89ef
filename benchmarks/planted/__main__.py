"""How often a failure planted in a real program is named: python -m benchmarks.planted

The first run records the logs. It needs `make test-trainers`, gcc, g++, make, ninja, CMake, git, curl and jq.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.analyzing import findings_by_log
from benchmarks.planted.definitions import Plant, load
from benchmarks.planted.recording import TRAINERS, NotAsPlantedError, recorded
from benchmarks.planted.scoring import score


def record_all(plants: dict[str, Plant], cache: Path) -> dict[str, Path]:
    """A plant that misfires ends the benchmark, since leaving it out would change the figure."""
    logs, misfires = {}, []
    for name, plant in plants.items():
        try:
            logs[name] = recorded(name, plant, cache)
        except NotAsPlantedError as error:
            misfires.append(str(error))
    if misfires:
        sys.exit("\n".join(misfires))
    return logs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="score the third that is kept aside instead")
    parser.add_argument("--cache", type=Path, default=TRAINERS.with_name("planted"), help="the logs' folder")
    parser.add_argument("--misses", action="store_true", help="show every wrong line and category")
    options = parser.parse_args()
    part, plants = "held-out" if options.held_out else "development", load(options.held_out)
    if not plants:
        parser.error(f"there are no {part} plants")
    if not TRAINERS.exists():
        parser.error("needs the trainers; run `make test-trainers`")

    logs = record_all(plants, options.cache)
    findings = findings_by_log(list(logs.values()))
    scores = {name: score(plants[name], findings[log]) for name, log in logs.items()}
    rights = zip(*((line, kind, line and kind) for line, kind, _ in scores.values()), strict=True)
    print(f"| Planted failures | Logs | Right line | Right category | Both |\n|{'---|' * 5}")
    print(f"| {part} | {len(scores)} |", *(f"{sum(one)} ({sum(one) / len(one):.0%}) |" for one in rights))
    for name, (line, category, answer) in scores.items():
        if options.misses and not (line and category):
            print(f"\n{name}: wrong {'category' if line else 'line'}")
            print(f"  planted {plants[name].category}: {plants[name].cause}\n  named   {answer[:200]}")


if __name__ == "__main__":
    main()
