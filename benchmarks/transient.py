"""How well the first finding's `transient` predicts the jobs that Veloren's labels call intermittent."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.shared import corpus_or_skip

TARGET_F1 = 0.75
TARGET_PRECISION = 0.85


def first_findings(logs: list[Path]) -> list[dict[str, object]]:
    command = [str(Path(sys.executable).with_name("firstfault")), "analyze", "--format", "json"]
    report = json.loads(subprocess.run([*command, *logs], stdout=subprocess.PIPE, check=True).stdout)
    findings = {job["source"]: job["findings"] for job in report["jobs"]}
    return [next(iter(findings[str(log)]), {}) for log in logs]


def main() -> int:
    folder = corpus_or_skip("gitlab-veloren")
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]
    excused = intermittent = both = 0
    for label, finding in zip(labels, first_findings([folder / row["log"] for row in labels]), strict=True):
        transient = bool(finding.get("transient"))
        excused += transient
        intermittent += label["intermittent"]
        both += transient and label["intermittent"]
        if transient != label["intermittent"]:
            mistake = "wrongly excused" if transient else "missed"
            print(f"{label['log']}: {mistake}: {finding.get('category')}: {str(finding.get('text'))[:120]}")
    precision, recall, f1 = both / max(excused, 1), both / intermittent, 2 * both / (excused + intermittent)
    print(
        f"{len(labels)} jobs, {intermittent} intermittent: F1 {f1:.1%} (target {TARGET_F1:.0%}), "
        f"precision {precision:.1%} (target {TARGET_PRECISION:.0%}), recall {recall:.1%}"
    )
    return 0 if f1 >= TARGET_F1 and precision >= TARGET_PRECISION else 1


if __name__ == "__main__":
    sys.exit(main())
