"""How well the first finding's `transient` predicts the jobs that Veloren's labels call intermittent."""

import json
import sys

from benchmarks.analyzing import findings_by_log
from benchmarks.shared import corpus_or_skip

TARGET_F1 = 0.75
TARGET_PRECISION = 0.85


def main() -> int:
    folder = corpus_or_skip("gitlab-veloren")
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]
    excused = intermittent = both = 0
    findings = findings_by_log([folder / label["log"] for label in labels])
    for label in labels:
        finding = next(iter(findings[folder / label["log"]]), {})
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
