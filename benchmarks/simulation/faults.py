"""What can go wrong in the simulated repository, and the findings that a diagnosis would make of it."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure, FailureSet, pack
from firstfault.core.findings import Finding, Words
from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.rules.ruleset import BROKEN_GPU_RULE
from firstfault.streams.history.failures import names
from firstfault.streams.report.blame.paths import files_in

Kind = Literal["regression", "flake", "base_break", "bad_runner", "outage", "blip"]

SHARDS = 3
JOBS = ("lint", "build", *(f"unit {shard}" for shard in range(SHARDS)), "train")
MINUTES = dict(zip(JOBS, (2, 8, 15, 15, 15, 30), strict=True))


@dataclass(frozen=True)
class Symptom:
    category: str
    text: str  # equal texts give equal signatures
    job: str = ""  # empty: whichever job it strikes
    file: str = ""  # in its traceback
    test: str = ""
    generic: bool = False
    transient: bool = False
    rule: str = ""  # the built-in one that reads this text, where later stages ask

    @property
    def signature(self) -> str:
        return short_hash(self.category, self.text)

    def finding(self, job_key: str) -> Finding:
        return Finding(
            id=short_hash(job_key, self.signature, length=6),
            category=self.category,
            signature=self.signature,
            generic=self.generic,
            transient=self.transient,
            stream="log",
            step="run",
            line=100,
            text=self.text,
            lines=(99, 100),
            excerpt=(f'  File "/work/models/{self.file or "main.py"}", line 7, in run', self.text),
            cause=Words(self.text, self.text),
            advice=Words("Read the log.", "请查看日志。"),
            rule=self.rule or f"simulated.{self.category}",
        )


@dataclass(eq=False)
class Problem:
    """One cause of failures: the truth that blame and incidents are scored against."""

    kind: Kind
    symptoms: tuple[Symptom, ...]
    rate: float = 1.0  # of the jobs that it can strike
    start: float = 0.0
    end: float = float("inf")
    variant: str = ""  # of a regression
    runner: str = ""
    pr: int | None = None  # that caused it
    failures: int = 0  # jobs that it has failed so far


CONNECTION = Symptom("network", "Connection reset by peer", transient=True)
SERVER_ERROR = Symptom("network", "503 Service Unavailable", transient=True)
DISK_FULL = Symptom("disk_full", "No space left on device", transient=True)
GPU_FAULT = Symptom("gpu_fault", "Xid 79: GPU has fallen off the bus", transient=True, rule=BROKEN_GPU_RULE)
RUNNER_LOST = Symptom("runner_lost", "The runner sent no heartbeat", generic=True, transient=True)
EXIT_ONLY = "Process completed with exit code 1"


def with_failures(verdict: Verdict) -> Verdict:
    """Give a made-up verdict the set that its log would show. A finding quotes the test that it names."""
    members, quoted = [], {}
    for kind, tests in (("test", verdict.failed_tests), ("retried", verdict.retried_tests)):
        for test in (test for test in tests if test not in verdict.knock_on_tests):
            quoting = [f for f in verdict.findings if f.category == "test_failure" and names(f, test)]
            error = quoting[0].signature if quoting else "AssertionError" * (kind == "test")
            files = files_in(quoting[0].excerpt) if quoting else ()
            members.append(Failure(kind=kind, subject=test, error=error, text=test, files=files))
            quoted |= {finding.id: members[-1].id for finding in quoting}
    return replace(verdict, failures=FailureSet(pack(members), not verdict.truncated, quoted))


def source_file(module: int) -> str:
    return f"src/part{module}.py"


def failing_test(module: int, case: int, error: str) -> Symptom:
    test = f"tests/test_part{module}.py::test_case{case}"
    return Symptom("test_failure", f"{test} - {error}", unit_job(module), source_file(module), test)


def unit_job(module: int) -> str:
    return f"unit {module % SHARDS}"
