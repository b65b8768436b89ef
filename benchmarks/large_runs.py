"""How the cost of a run grows with its size: `python -m benchmarks.large_runs`.

Each case runs at a size and at ten times that size, one event to a batch, and its counts are checked.
A ratio of 10 is linear, and 100 is quadratic.
"""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from firstfault.core.events.effects import Wanted
from firstfault.core.events.jobs import CommandStarted, JobReported
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import Finding
from firstfault.core.identity import Stream
from tests.support.blame import BOOM, Repository, fault
from tests.support.runners import Command, diagnosis_rig, make_job, pipeline_rig


def pull_request(errors: Callable[[int], list[Finding]], says: str, jobs: int) -> None:
    repo = Repository()
    repo.change(7)
    run, now = repo.run(7), repo.now
    for n in range(jobs):
        repo.now, repo.events = now, repo.all(Wanted)[-1:]
        repo.job(run, *errors(n), name=f"unit tests ({n})")
    assert says.format(jobs) in repo.comments(7)[-1]


def job_matching(jobs: int) -> None:
    """The runners know one name for every leg, and the CI another for each."""
    rig = diagnosis_rig()
    legs = [make_job("test", instance=str(n), runner=f"runner-{n}") for n in range(jobs)]
    for leg in legs:
        rig.send(CommandStarted(at=rig.now, job=leg, stream=Stream(leg.instance, "console")))
    for leg in legs:
        named = replace(leg, name=f"test ({leg.instance})", id=leg.instance, instance="")
        rig.send(JobReported(at=rig.now, job=named, result="success", started_at=rig.now))
    assert len({verdict.job_key for verdict in rig.all(Verdict)}) == jobs


def failed_tests(tests: int) -> None:
    rig = diagnosis_rig()
    command = Command(rig, make_job())
    for form in ("{} FAILED [ 50%]\n", "FAILED {} - assert 1 == 2\n"):
        for first in range(0, tests, 500):
            ids = (f"tests/test_ops.py::test_matmul[shape{n}]" for n in range(first, first + 500))
            command.print("".join(map(form.format, ids)))
    command.exit(1)
    assert rig.last(Verdict).failed_test_count == tests


def failed_steps(steps: int) -> None:
    """Each verdict holds the whole set so far, so this is quadratic up to its limit, and must be no worse."""
    rig, job = pipeline_rig(), make_job()
    for step in range(steps):
        failed = "".join(
            f"FAILED tests/test_{step}.py::test_matmul[{n}] - assert 1 == 2\n" for n in range(300)
        )
        Command(rig, job, step=f"shard {step}").print(f"=== short test summary info ===\n{failed}").exit(1)
    assert rig.last(Verdict).failed_test_count == 300 * steps


CASES: dict[str, tuple[Callable[[int], None], int]] = {
    "report stage, one job fails": (partial(pull_request, lambda n: [BOOM] * (n == 0), "1 failed"), 500),
    "report stage, all fail alike": (partial(pull_request, lambda n: [BOOM], "Exception in {} jobs"), 500),
    "report stage, all fail differently": (
        partial(pull_request, lambda n: [fault(f"error {n}")], "{} separate failures"),
        500,
    ),
    "job matching, two sources for each job": (job_matching, 500),
    "failed tests in one job": (failed_tests, 5_000),
    "steps of one job, with 300 failed tests each": (failed_steps, 4),
}


def cpu_seconds(case: Callable[[int], None], size: int) -> float:
    start = time.process_time()
    case(size)
    return time.process_time() - start


def main() -> None:
    for name, (case, size) in CASES.items():
        case(max(size // 10, 1))  # loads and compiles what it needs
        small, large = cpu_seconds(case, size), cpu_seconds(case, 10 * size)
        print(f"{name}: {size} in {small:.2f} s, {10 * size} in {large:.2f} s, ratio {large / small:.1f}")


if __name__ == "__main__":
    main()
