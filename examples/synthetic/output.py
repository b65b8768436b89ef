"""What the invented jobs print: each step's lines, its losses, and its JUnit report."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from random import Random
from xml.etree import ElementTree

from synthetic.faults import Fault
from synthetic.project import SPEED, TESTS, TRAININGS, Code

TRAINING_STEPS = 40
_LOSS_RANGE = {"pretrain": (10.8, 4.1), "sft": (2.6, 1.1), "lora": (1.9, 1.2), "dpo": (0.69, 0.38)}
_QUIET = {
    "install": "Obtaining file:///workspace\nInstalling collected packages: models\n"
    "Successfully installed models-1.5.0.dev0",
    "ruff": "All checks passed!",
    "mypy": "Success: no issues found in 143 source files",
    "build": "[ 33%] Building CXX object CMakeFiles/kernels.dir/fused_norm.cpp.o\n"
    "[ 66%] Building CXX object CMakeFiles/kernels.dir/rope.cpp.o\n[100%] Built target kernels",
}
NO_CHECKPOINT = Fault(
    step="",
    category="checkpoint_missing",
    text="""\
Traceback (most recent call last):
  File "/workspace/train.py", line 61, in <module>
    config = json.load(open(checkpoint / "config.json"))
FileNotFoundError: [Errno 2] No such file or directory: '/workspace/checkpoints/sft/config.json'""",
)


@dataclass(frozen=True)
class Conditions:
    """All that decides what a job prints."""

    code: Code
    hardware: str
    faults: tuple[Fault, ...]
    retried: Collection[Fault]  # tests that fail, and pass when the job tries them again
    drift: float  # of every loss, as a share


def losses(case: str, hardware: str, shift: float = 0.0) -> list[float]:
    """A shift sets in after the first quarter, and grows to its full share at the end."""
    (first, last), batches, rounding = _LOSS_RANGE[case], Random(case), Random(f"{case} {hardware}")
    curve = []
    for step in range(TRAINING_STEPS):
        loss = (last + (first - last) * math.exp(-step / 11)) * batches.gauss(1, 0.018)
        grown = max(0.0, (step + 1) / TRAINING_STEPS - 0.25) / 0.75
        curve.append(loss * rounding.gauss(1, 0.001) * (1 + shift * grown if grown else 1))
    return curve


def step_lines(step: str, fault: Fault | None, given: Conditions, seconds: float, dice: Random) -> list[str]:
    if step in TESTS:
        return _pytest(step, fault, given.retried, seconds)
    if step in TRAININGS:
        return _training(step, fault, given, dice)
    usual = _QUIET[step].splitlines()
    return [*usual[:-2], *fault.text.splitlines()] if fault else usual


def junit(step: str, fault: Fault | None, retried: Collection[Fault], seconds: float) -> bytes:
    tests, again = TESTS[step], {one.test for one in retried}
    suite = ElementTree.Element("testsuite", name="pytest", tests=str(len(tests)), time=f"{seconds:.2f}")
    for test in tests:
        path, name = test.split("::")
        about = {"classname": path.removesuffix(".py").replace("/", "."), "name": name}
        about["time"] = f"{seconds / len(tests) * Random(test).uniform(0.2, 1.8):.2f}"
        if test in again:  # pytest-rerunfailures lists the failed try with no result
            ElementTree.SubElement(suite, "testcase", about)
        case = ElementTree.SubElement(suite, "testcase", about)
        if fault and fault.test == test:
            ElementTree.SubElement(case, "failure", message=_message(fault)).text = _failure(fault)
    report = ElementTree.Element("testsuites", name="pytest tests")
    report.append(suite)
    ElementTree.indent(report)
    return bytes(ElementTree.tostring(report))


def _message(fault: Fault) -> str:
    return fault.text.splitlines()[-1].removeprefix("E").strip()


def _failure(fault: Fault) -> str:
    path, name = fault.test.split("::")
    error = "AssertionError" if _message(fault).startswith("assert") else _message(fault).partition(":")[0]
    return f"    def {name}():\n{fault.text}\n\n{path}:{Random(name).randint(20, 140)}: {error}"


def _pytest(step: str, fault: Fault | None, retried: Collection[Fault], seconds: float) -> list[str]:
    tests, again = TESTS[step], {one.test for one in retried} & set(TESTS[step])
    lines = [" test session starts ".center(80, "="), f"collected {len(tests)} items", ""]
    for done, test in enumerate(tests, 1):
        results = ["RERUN"] * (test in again) + ["FAILED" if fault and fault.test == test else "PASSED"]
        lines += [f"{f'{test} {result}':73}[{100 * done // len(tests):3}%]" for result in results]
    counts = f"{len(tests) - bool(fault)} passed" + (f", {len(again)} rerun" if again else "")
    if fault:
        lines += ["", " FAILURES ".center(80, "="), f" {fault.test.split('::')[1]} ".center(80, "_"), ""]
        lines += [*_failure(fault).splitlines(), " short test summary info ".center(80, "=")]
        lines.append(f"FAILED {fault.test} - {_message(fault)}")
        counts = f"1 failed, {counts}"
    return [*lines, f" {counts} in {seconds:.2f}s ".center(80, "=")]


def _training(case: str, fault: Fault | None, given: Conditions, dice: Random) -> list[str]:
    lines = [f"output_dir: /workspace/checkpoints/{case}"]
    if fault is NO_CHECKPOINT:
        return lines + fault.text.splitlines()
    curve = losses(case, given.hardware, given.code.loss_shifts.get(case, 0.0) + given.drift)
    if case == "pretrain":  # its kernels are not deterministic, so the settings give it a tolerance
        curve = [loss * dice.gauss(1, 1e-5) for loss in curve]
    for step, loss in enumerate(curve[: dice.randint(3, 20)] if fault else curve, 1):
        lines.append(f"loss: {loss:.8f}, learning_rate: {min(step, 10) * 1e-5:.1e}, global_step: {step}")
    if fault:
        return lines + fault.text.splitlines()
    if case in ("pretrain", "sft"):
        speed = 11_800 * SPEED[given.hardware] * given.code.speed * dice.gauss(1, 0.007)
        memory = 61.5 * given.code.memory * dice.gauss(1, 0.002)
        lines += [f"kpis\ttrain_speed\t{speed:.1f}", f"kpis\tgpu_memory\t{memory:.2f}"]
    return [*lines, f"Saving model checkpoint to /workspace/checkpoints/{case}"]
