"""The invented repository: its workflows, its runners, and what a commit of it is like."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from firstfault.core.identity import Repo

REPO = Repo("example/synthetic-models")
MAIN, RELEASE = "main", "release/1.4"
MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0

RUNNERS = {
    "CPU": ("cpu-01", "cpu-02"),
    "A100": ("a100-01", "a100-02", "a100-03"),
    "H100": ("h100-01",),
    "MI300X": ("mi300x-01",),
}
SPEED = {"CPU": 1.0, "A100": 1.0, "H100": 1.9, "MI300X": 1.6}

# A step's command, and its usual seconds at speed 1.
STEPS = {
    "install": ("pip install -e .[test]", 45),
    "ruff": ("ruff check .", 6),
    "mypy": ("mypy models", 50),
    "build": ("cmake --build build", 190),
    "pytest": ("pytest tests/unit --junitxml reports/junit.xml", 260),
    "distributed": ("pytest tests/distributed --junitxml reports/junit.xml", 620),
    "sft": ("torchrun --nproc-per-node 2 train.py configs/sft.yaml", 560),
    "lora": ("torchrun --nproc-per-node 2 train.py configs/lora.yaml", 330),
    "dpo": ("torchrun --nproc-per-node 2 train.py configs/dpo.yaml", 410),
    "pretrain": ("torchrun --nproc-per-node 8 train.py configs/pretrain.yaml", 2900),
}
TRAININGS = ("pretrain", "sft", "lora", "dpo")
AFTER_SFT = ("lora", "dpo")  # they load its checkpoint, and run even if it failed


@dataclass(frozen=True)
class JobPlan:
    name: str
    hardware: str
    steps: tuple[str, ...]


WORKFLOWS = {
    "Checks": (
        JobPlan("Lint", "CPU", ("ruff", "mypy")),
        JobPlan("Unit tests", "CPU", ("install", "build", "pytest")),
    ),
    "Model tests": (
        JobPlan("Distributed tests", "A100", ("install", "distributed")),
        *(JobPlan(f"Fine-tuning ({gpu})", gpu, ("sft", *AFTER_SFT)) for gpu in ("A100", "H100")),
    ),
    "Nightly": tuple(JobPlan(f"Benchmark ({gpu})", gpu, ("pretrain",)) for gpu in ("A100", "H100", "MI300X")),
}
ON_EACH_COMMIT = ("Checks", "Model tests")


def _tests(folder: str, **files: str) -> tuple[str, ...]:
    return tuple(
        f"tests/{folder}/test_{file}.py::test_{name}" for file in files for name in files[file].split()
    )


TESTS = {
    "pytest": _tests(
        "unit",
        attention="causal_mask sliding_window grouped_query flash_matches_eager",
        checkpoint="round_trip async_save resume_optimizer",
        loader="shuffle_is_seeded prefetch_order packing drop_last",
        rope="long_context scaling",
        sampling="top_k top_p temperature",
        schedule="warmup cosine",
        tokenizer="chat_template special_tokens vocabulary",
    ),
    "distributed": _tests(
        "distributed",
        collectives="all_reduce reduce_scatter overlap",
        pipeline="interleaved one_forward_one_backward",
        sharding="reshard gather_state",
    ),
}


@dataclass(frozen=True)
class Code:
    """What one commit does when it runs."""

    faults: tuple[str, ...] = ()  # names in faults.toml
    loss_shifts: Mapping[str, float] = field(default_factory=dict)  # by training: the share at its end
    speed: float = 1.0
    memory: float = 1.0
