"""What goes wrong in the month, and when. Times are days from last midnight in UTC, so they are negative."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from synthetic.project import MINUTE, Code


def on(day: int, hour: float) -> float:
    return day + hour / 24


@dataclass(frozen=True)
class Spell:
    """A time in which something fails that no commit is to blame for."""

    fault: str
    chance: float = 1.0
    start: float = -math.inf
    end: float = math.inf
    runner: str = ""
    retried: bool = False  # the job tries the test again, and passes


@dataclass(frozen=True)
class Change:
    """A pull request."""

    branch: str
    paths: tuple[str, ...]
    mistakes: tuple[Code, ...] = ()  # its first pushes, each replaced by the next
    loss_shifts: Mapping[str, float] = field(default_factory=dict)  # intended, so reviewers approve
    # What shows only once it is merged.
    breaks: str = ""
    mends: str = ""
    speed: float = 1.0
    memory: float = 1.0
    merges: bool = True


SPELLS = (
    Spell("prefetch_race", 0.07),
    Spell("unseeded_sample", 0.06, retried=True),
    Spell("slow_save", 0.25, end=on(-21, 12)),  # recovers
    Spell("overlap_race", 0.15, start=on(-5, 0)),  # newly flaky
    Spell("stuck_collective", 0.012),
    Spell("mirror_down", 0.006),
    Spell("mirror_down", 0.9, on(-17, 9), on(-17, 13)),
    Spell("full_disk", 1.0, on(-26, 8), on(-26, 16), runner="cpu-02"),
    Spell("cut_download", 0.02),
    Spell("cut_download", 1.0, on(-2, 9), on(-2, 9.5)),
    Spell("broken_card", 0.9, on(-13, 6), on(-11, 11), runner="a100-02"),
    Spell("broken_card_in_tests", 0.9, on(-13, 6), on(-11, 11), runner="a100-02"),
)

# A new driver moves the losses on one kind of hardware.
DRIFT_HARDWARE, DRIFT_FROM, DRIFT = "MI300X", on(-3, 0), 8e-4
# Pages fall back to the second channel while the first is down.
CHAT_OUTAGES = ((on(-23, 10), on(-23, 12.5)), (on(-3, 2), on(-3, 3)))

CHANGES = (
    (on(-26, 9), Change("pad-vocabulary", ("models/embedding.py",))),
    (on(-23, 9.2), Change("rope-tables", ("kernels/rope.cpp",), breaks="clashing_merges")),
    (on(-23, 11), Change("balance-experts", ("models/moe.py",))),
    (on(-23, 13.5), Change("revert-rope-tables", ("kernels/rope.cpp",), mends="clashing_merges")),
    (on(-20, 10), Change("sync-every-step", ("models/trainer.py",), speed=0.9)),
    (on(-17, 9.3), Change("bump-safetensors", ("requirements.txt",))),
    (on(-17, 9.6), Change("log-grad-norm", ("models/logging.py",))),
    (on(-15, 11), Change("drop-extra-sync", ("models/trainer.py",), speed=1 / 0.9)),
    (on(-13, 9), Change("route-top-two", ("models/moe.py",))),
    (on(-13, 11), Change("export-adapters", ("models/export.py",))),
    (on(-12, 10), Change("weigh-sources", ("data/mixing.py",))),
    (on(-10, 9), Change("scale-adapters", ("models/lora.py",), loss_shifts={"lora": -0.006})),
    (on(-8, 15), Change("lazy-state", ("models/checkpoint.py",), breaks="stale_optimizer")),
    (on(-7, 10), Change("restore-step", ("models/checkpoint.py",), mends="stale_optimizer")),
    (on(-6, 10), Change("fp8-matmul", ("models/linear.py",), (Code(loss_shifts={"sft": math.nan}),))),
    (on(-5, 9), Change("cache-activations", ("models/block.py",), memory=1.04)),
    (on(-4, 11), Change("adapt-gates", ("configs/lora.yaml",), (Code(faults=("own_checker",)),))),
    (on(-2, 9.02), Change("faster-merges", ("models/sampling.py",))),
    (on(-2, 11), Change("mask-padding", ("data/collate.py",), (Code(loss_shifts={"sft": 0.3}),))),
    (on(-2, 13), Change("clip-rewards", ("models/preference.py",), loss_shifts={"dpo": -0.004})),
    (on(-1, 14), Change("fuse-softmax", ("models/lora.py",), loss_shifts={"lora": 2e-4}, merges=False)),
)
# Merged so shortly before the end that nobody has answered its page.
LAST_BREAK = Change("tidy-options", ("models/trainer.py",), breaks="removed_option")
LAST_BREAK_AGE = 80 * MINUTE
