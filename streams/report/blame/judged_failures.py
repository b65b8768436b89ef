"""Lists, for each failed step, everything that must have an excuse before the step does."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from firstfault.core.events.verdicts import Verdict
from firstfault.core.failures import Failure, each_id
from firstfault.core.findings import EXCUSES, Diagnostic, Finding, SourcePlace
from firstfault.streams.history.failures import GUESS, JobFailure, failures_of, ids_in, names
from firstfault.streams.report.blame import wording as say
from firstfault.streams.report.blame.messages import Opinion

# Of a step's new members, the one that says most about the cause is quoted.
_TELLING = ("diagnostic", "error", "output", "stop", "status")
_LINE_NUMBER = re.compile(r"(?::\[?|\()(\d{1,9})")


@dataclass
class JudgedFailure:
    """A finding or some members of the job's set, with the opinion on them."""

    opinion: Opinion
    findings: list[Finding] = field(default_factory=list)  # those that tell of it
    members: Sequence[Failure] = ()
    count: int = 1  # how many errors a person would see in it
    is_machines: bool = False

    @property
    def is_excused(self) -> bool:
        return self.opinion.blame in EXCUSES

    @property
    def is_exact(self) -> bool:
        """Otherwise only the members that its opinion names are known to be new."""
        return len(self.members) <= self.count

    @property
    def member(self) -> Failure:
        return self.members[0]

    @property
    def step(self) -> str | None:
        return self.member.step if self.members else self.findings[0].step

    @property
    def name(self) -> str:
        if not self.members:
            return self.findings[0].text
        named = {"test": self.member.subject, "status": f"exit status {self.member.subject}"}
        return named.get(self.member.kind, self.member.text)


def judged_by_step(
    verdict: Verdict, opinions: Mapping[str, Opinion]
) -> dict[str | None, list[JudgedFailure]]:
    every = [(failure, opinions[failure.key.key]) for failure in failures_of(verdict)]
    members = [one for failure, opinion in every for one in _of_members(failure, opinion)]
    by_id = {member.id: one for one in members for member in one.members}
    faults, guesses = [], []
    for (key, finding, _), opinion in every:
        if finding and (quoted := by_id.get(verdict.failures.quoted.get(finding.id, b""))):
            quoted.findings.append(finding)
            quoted.opinion = _declared(quoted.opinion, [opinion])
        elif finding and key.category == GUESS:
            guesses.append(JudgedFailure(opinion, [finding], count=0))
        elif finding:
            faults.append(JudgedFailure(opinion, [finding], is_machines=key.is_machines))
    _share_with_tests(faults, [one for one in members if one.member.kind == "test" and one.count == 1])
    steps = {finding.step for finding in verdict.findings if finding.role == "root_cause"}
    excuses = [one.opinion for one in (*faults, *members) if one.is_excused]
    unseen = _unseen(verdict, excuses, [*faults, *guesses])

    def in_step(failures: Sequence[JudgedFailure], step: str | None) -> list[JudgedFailure]:
        # A report may not say which step ran a test.
        return [one for one in failures if one.step == step or one.step not in steps or _tells_in(one, step)]

    by_step = {}
    for step in steps:
        own = in_step([*faults, *members], step)
        if any(_rests_on_a_likeness(one.opinion) for one in own):
            own += [one for one in in_step(guesses, step) if not one.is_excused]
        by_step[step] = own + _rest(in_step(unseen, step), own)
    return by_step


def open_diagnostics(failures: Sequence[JudgedFailure], most: int) -> tuple[Diagnostic, ...]:
    """The first few that are known to have no excuse."""
    members = (
        member
        for one in failures
        if not one.is_excused
        for member in one.members
        if member.kind == "diagnostic" and member.subject
        if one.is_exact or member.id in ids_in(one.opinion.new)
    )
    return tuple(filter(None, map(_diagnostic, islice(members, most))))


def _diagnostic(member: Failure) -> Diagnostic | None:
    """Its subject is only the end of the path. A formatter names no line."""
    before, named, after = member.text.replace("\\", "/").partition(member.subject)
    line = _LINE_NUMBER.match(after)
    place = SourcePlace(before.rpartition(" ")[2] + named, int(line[1]) if line else 1)
    return Diagnostic(place, member.text) if named else None


def _tells_in(failure: JudgedFailure, step: str | None) -> bool:
    return any(finding.step == step for finding in failure.findings)


def _of_members(failure: JobFailure, opinion: Opinion) -> Iterator[JudgedFailure]:
    """A set is split into what is new and what the base branch shows too."""
    members, total = failure.members, sum(member.count for member in failure.members)
    if not members:
        return
    if not 0 < opinion.new_count < len(members) or opinion.blame in EXCUSES:
        yield JudgedFailure(opinion, members=members, count=total)
        return
    first_new = ids_in(opinion.new)
    others = [member for member in members if member.id not in first_new]
    # Only the first few new ones are named. Beyond those, a finding may quote either kind.
    is_exact = opinion.new_count == len(first_new)
    new = [member for member in members if member.id in first_new] + ([] if is_exact else others)
    yield JudgedFailure(opinion, members=new, count=opinion.new_count)
    on_base = Opinion("broken_on_base", (say.base_fails(""),), unseen=opinion.unseen)
    old = others if is_exact else [replace(others[0], error="")]
    yield JudgedFailure(on_base, members=old, count=total - opinion.new_count)


def _share_with_tests(faults: Sequence[JudgedFailure], tests: Sequence[JudgedFailure]) -> None:
    for fault in faults:
        named = [test for test in tests if names(fault.findings[0], test.member.subject)]
        fault.count = int(not named)
        # A team that declares a test means its errors too, and the other way round.
        fault.opinion = _declared(fault.opinion, [test.opinion for test in named])
        for test in named:
            test.opinion = _declared(test.opinion, [fault.opinion])
        # A machine's fault explains the test that it was raised in. If it names several, any may be that one.
        if fault.is_machines and len(named) == 1 and not named[0].opinion.cites("changed_file"):
            named[0].opinion = fault.opinion


def _declared(own: Opinion, related: Sequence[Opinion]) -> Opinion:
    if own.blame in EXCUSES or own.cites("changed_file", "too_often"):
        return own
    return next((opinion for opinion in related if opinion.cites("declared")), own)


def _rests_on_a_likeness(opinion: Opinion) -> bool:
    """Then the lesser findings must have been part of that other failure too."""
    is_alike = opinion.cites("known_flake", "base_fails")
    return is_alike and opinion.blame in EXCUSES and opinion.later != "rerun_passed"


def _unseen(
    verdict: Verdict, excuses: Sequence[Opinion], found: Sequence[JudgedFailure]
) -> list[JudgedFailure]:
    """The rest of the job's set that none of the runs which excuse it has shown."""
    if not excuses or any(opinion.later == "rerun_passed" for opinion in excuses):
        return []
    ids = frozenset.intersection(*(frozenset(each_id(opinion.unseen)) for opinion in excuses))
    # A finding has a history of its own, which answers for its line.
    lines = {(finding.stream, finding.line) for one in found for finding in one.findings}
    members = [
        member
        for member in verdict.failures.members
        if member.id in ids and (member.kind == "status" or (member.stream, member.line) not in lines)
    ]
    members.sort(key=lambda member: (_TELLING.index(member.kind), -member.line * (member.kind == "output")))
    opinion = Opinion("unknown", (say.UNSEEN,))
    return [
        JudgedFailure(opinion, members=[member], count=int(member.kind == "diagnostic")) for member in members
    ]


def _rest(unseen: list[JudgedFailure], own: Sequence[JudgedFailure]) -> list[JudgedFailure]:
    """An outage ends each job that it hits in that job's own words."""
    is_outage = all(one.opinion.blame == "infrastructure" and not one.members for one in own)
    return [] if is_outage or not any(one.is_excused for one in own) else unseen
