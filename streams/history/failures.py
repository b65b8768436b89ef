"""The ways in which a job failed, as keys that are equal for the same failure in another run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure, each_id, members_of
from firstfault.core.findings import Finding
from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.failures.formats import DIFFERENCE
from firstfault.streams.diagnose.failures.messages import split_message
from firstfault.streams.diagnose.findings.signatures import stable_test_id, without_prefix
from firstfault.streams.diagnose.rules.categories import FATAL

MAX_TESTS = 30  # a job's further failed tests are compared as one set
MAX_REST = 500
GUESS = "guess"  # in place of a category: a lesser finding, which may be noise or a second fault

# The same code gives the same answer. If a rerun passes, something outside was put right.
DETERMINISTIC = frozenset(
    {"approval_missing", "compile_error", "kpi_regression", "lint", "loss_diff"}
    | {"merge_conflict", "type_check", "workflow_config"}
)
# Where one of these is transient, it is the machine or the network that has failed.
_MACHINES = frozenset({"collective", "disk_full", "gpu_fault", "network", "runner_lost"})
# Their signatures say that a check failed, and not by how much or for whom.
_MEASURED = frozenset({"approval_missing", "kpi_regression", "loss_diff"})


class FailureKey(Struct, frozen=True, array_like=True):
    """A signature, a failed test, or a set of tests or diagnostics."""

    key: str
    category: str = ""  # empty for tests
    generic: bool = False
    transient: bool = False
    touched: str = ""  # a changed path that has to do with it
    error: str = ""  # a test can fail with many; empty where it is not known, as in all of 0.1.0's history
    values: tuple[float, ...] = ()
    ids: bytes = b""  # of the members of the job's set that it stands for

    @property
    def is_machines(self) -> bool:
        return self.transient and self.category in _MACHINES


class JobFailure(NamedTuple):
    """One thing that needs an explanation: a finding, or else some members of the job's set."""

    key: FailureKey
    finding: Finding | None = None
    members: Sequence[Failure] = ()


def has_faults(verdict: Verdict) -> bool:
    return any(finding.role == "root_cause" for finding in verdict.findings)


def faults_of(verdict: Verdict) -> list[Finding]:
    """The root causes that need an explanation: each step's first, and any other that is no mere guess."""
    roots = [finding for finding in verdict.findings if finding.role == "root_cause"]
    leads = {finding.step: finding for finding in reversed(roots)}
    return [f for f in roots if f is leads[f.step] or f.certain or f.sure_category in DETERMINISTIC]


def failures_of(verdict: Verdict) -> Iterator[JobFailure]:
    """Findings come first."""
    if not (faults := faults_of(verdict)):
        return
    for finding in faults:
        yield JobFailure(failure_of(verdict, finding), finding)
    for finding in verdict.findings:
        if finding.role == "root_cause" and finding not in faults:
            # A guess excuses nothing, so even a generic one may be matched with what other failures printed.
            yield JobFailure(FailureKey(finding.signature, GUESS, error=finding.signature), finding)
    yield from _failed_tests(verdict.failures.packed)
    # Diagnostics that no fault quotes may come from a checker that is allowed to fail.
    diagnostics = {member.id: member for member in verdict.failures.members if member.kind == "diagnostic"}
    quoted = (diagnostics.get(verdict.failures.quoted.get(fault.id, b"")) for fault in faults)
    for step in dict.fromkeys(member.step for member in quoted if member):
        own = [member for member in diagnostics.values() if member.step == step]
        yield _as_one(own, "" if own[0].count > 1 and verdict.failed_tests else "lint")


def rest_of(verdict: Verdict, failures: Iterable[FailureKey]) -> list[Failure]:
    """The members that have no history of their own: other errors, the exit status and the last output."""
    judged = ids_in(b"".join(failure.ids for failure in failures))
    return [f for f in verdict.failures.members if f.kind != "retried" and f.id not in judged]


def is_whole(verdict: Verdict) -> bool:
    """Whether blame can compare all that failed."""
    keys = (failure.key for failure in failures_of(verdict))
    return verdict.failures.whole and len(rest_of(verdict, keys)) <= MAX_REST


def retried_failures(verdict: Verdict) -> list[FailureKey]:
    tests = [member for member in verdict.failures.members if member.kind == "retried"][:MAX_TESTS]
    forgiven = (finding for finding in verdict.findings if finding.role == "forgiven")
    errors = (finding for finding in forgiven if any(names(finding, test.subject) for test in tests))
    return [*map(_test_key, tests), *(failure_of(verdict, finding) for finding in errors)]


def failure_of(verdict: Verdict, finding: Finding) -> FailureKey:
    key, generic = finding.signature, finding.generic or finding.sure_category in _MEASURED
    if finding.sure_category == "loss_diff":
        # Two loss differences are the same only if the numbers are.
        checks = [c for c in verdict.loss_checks if c.step == finding.step and not c.passed]
        key = short_hash(key, *(check.digest for check in checks))
        generic = not (checks and all(check.digest and check.too_coarse != "run" for check in checks))
    # What a machine says of sizes and times differs whenever it fails.
    is_measure = not (finding.transient or finding.sure_category in FATAL | _MEASURED)
    values = _values(finding.text, verdict.failures.packed, finding.step) if is_measure else ()
    return FailureKey(key, finding.sure_category, generic, finding.transient, error=key, values=values)


def key_of_test(test: str) -> str:
    return short_hash("test", stable_test_id(test))


def names(finding: Finding, test: str) -> bool:
    name = re.split(r"::|#|\.| [›>] ", test.partition("[")[0])[-1].strip()
    pattern = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    return bool(name) and any(map(pattern.search, (finding.text, finding.cause.en, *finding.excerpt)))


@lru_cache(maxsize=256)
def ids_in(ids: bytes) -> frozenset[bytes]:
    return frozenset(each_id(ids))


@lru_cache(maxsize=8)  # each of blame's processors asks again, and so does a running job's next verdict
def _failed_tests(packed: bytes) -> tuple[JobFailure, ...]:
    tests = [member for member in members_of(packed) if member.kind == "test"]
    # Tests that fail in great numbers share their errors, so a flake among them is one of the rarest.
    sharing = Counter(test.error for test in tests)
    rarest = set(sorted(tests, key=lambda test: (sharing[test.error], test.subject))[:MAX_TESTS])
    alone = tuple(JobFailure(_test_key(test), members=[test]) for test in tests if test in rarest)
    others = [test for test in tests if test not in rarest]
    return (*alone, _as_one(others, "")) if others else alone


@lru_cache(maxsize=64)
def _values(text: str, packed: bytes, step: str | None) -> tuple[float, ...]:
    errors = (one.text for one in members_of(packed) if one.kind == "error" and one.step == step)
    return tuple(split_message([without_prefix(text), *filter(DIFFERENCE.search, errors)]).values)


def _test_key(test: Failure) -> FailureKey:
    return FailureKey(key_of_test(test.subject), error=test.error, values=test.values, ids=test.id)


def _as_one(members: Sequence[Failure], category: str) -> JobFailure:
    ids = [member.id for member in members]
    digest = short_hash(b"".join(sorted(ids)).hex())
    return JobFailure(FailureKey(digest, category, error=digest, ids=b"".join(ids)), members=members)
