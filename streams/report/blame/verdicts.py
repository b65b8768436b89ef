"""The processor that holds a failed job's diagnosis, and emits it again whenever its blame changes."""

import zlib
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.events.blame import VERSION_STEP, BlameJudged, Hindsight, is_blamed
from firstfault.core.events.verdicts import Verdict
from firstfault.core.findings import EXCUSES, Blame, Finding
from firstfault.core.identity import short_hash
from firstfault.core.messages import Message
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.times import DAY
from firstfault.streams.history.failures import failure_of, failures_of, faults_of, has_faults
from firstfault.streams.history.job_results import job_id_of
from firstfault.streams.report.blame.findings import RERUN_CURES, blame_findings
from firstfault.streams.report.blame.messages import Blamed, Judged, Opinion
from firstfault.streams.report.blame.wording import QUARANTINED

REMEMBER = 14 * DAY


class HeldVerdict(Struct, omit_defaults=True):
    version: int  # the diagnosis's
    packed: bytes  # the diagnosis itself; 0.1.0 kept none of a large one
    failure_count: int = field(name="marks")
    opinions: dict[str, Opinion] = {}
    revision: int = 0
    digest: str = ""  # of the blame last emitted
    # By finding: what we said while we did not know how it would end.
    predictions: dict[str, Blame] = field(default_factory=dict, name="calls")
    scored: set[str] = set()


class BlamedVerdicts(Processor[HeldVerdict, Verdict | Judged]):
    name = "blame-verdict"
    emits = (Verdict, Blamed, BlameJudged)

    def keys(self, message: Verdict | Judged) -> list[str]:
        if isinstance(message, Judged):
            return [f"{message.repo.key}/{message.job_id}"]
        return [] if is_blamed(message) else [f"{message.repo.key}/{job_id_of(message)}"]

    def handle(
        self, state: HeldVerdict | None, message: Verdict | Judged, context: Context
    ) -> Outcome[HeldVerdict]:
        deadline = context.now + REMEMBER
        if isinstance(message, Verdict):
            if state is None or state.version < message.version:
                state = _opened(message, state)
            return Outcome(state, deadline=deadline)
        if state is None:
            return Outcome(None)
        if message.version != state.version or not state.packed:
            return Outcome(state, deadline=deadline)
        state.opinions[message.failure_key] = message.opinion
        emit = list(_revise(state, message)) if len(state.opinions) == state.failure_count else []
        return Outcome(state, emit, deadline)


def newest_verdict(message: Verdict | Blamed) -> Verdict | None:
    """For processors after blame's: each verdict once, and with its blame if it needs any."""
    if isinstance(message, Blamed):
        return message.verdict
    return None if has_faults(message) else message


def _opened(verdict: Verdict, earlier: HeldVerdict | None) -> HeldVerdict | None:
    if not has_faults(verdict):
        return None
    held = HeldVerdict(
        version=verdict.version,
        packed=zlib.compress(msgspec.msgpack.encode(verdict), 1),
        failure_count=len({failure.key.key for failure in failures_of(verdict)}),
    )
    if earlier:
        held.predictions, held.scored = earlier.predictions, earlier.scored
    return held


def _revise(held: HeldVerdict, cause: Judged) -> Iterator[Message]:
    diagnosis = msgspec.msgpack.decode(zlib.decompress(held.packed), type=Verdict)
    origin = diagnosis.origin if cause.origin == "live" else cause.origin
    findings = tuple(_noted(finding, diagnosis) for finding in blame_findings(diagnosis, held.opinions))
    verdict = replace(diagnosis, at=cause.at, origin=origin, findings=findings)
    digest = short_hash([(finding.id, finding.blame, finding.evidence) for finding in findings])
    if digest != held.digest and held.revision < VERSION_STEP - 1:
        held.digest, held.revision = digest, held.revision + 1
        verdict = replace(verdict, version=held.version + held.revision)
        yield verdict
        yield Blamed(verdict=verdict)
    yield from _score(held, diagnosis, verdict)


def _noted(finding: Finding, verdict: Verdict) -> Finding:
    if finding.role == "root_cause" and finding.step in verdict.quarantined_steps:
        return replace(finding, evidence=(QUARANTINED, *finding.evidence))
    return finding


def _score(held: HeldVerdict, diagnosis: Verdict, verdict: Verdict) -> Iterator[BlameJudged]:
    now_said = {finding.id: finding.blame for finding in verdict.findings if finding.role == "root_cause"}
    if not any(opinion.later for opinion in held.opinions.values()):
        held.predictions = now_said
    for finding in faults_of(diagnosis):
        outcome = held.opinions[failure_of(diagnosis, finding).key].later
        prediction = held.predictions.get(finding.id)
        if not (outcome and prediction) or finding.id in held.scored:
            continue
        if (right := _was_right(prediction, outcome, now_said[finding.id])) is not None:
            held.scored.add(finding.id)
            yield BlameJudged(
                at=verdict.at,
                origin=verdict.origin,
                repo=verdict.repo,
                job_key=verdict.job_key,
                job=verdict.job,
                finding=finding.id,
                category=finding.category,
                rule=finding.rule,
                signature=finding.signature,
                blame=prediction,
                analysis=verdict.analysis,
                outcome=outcome,
                right=right,
            )


def _was_right(prediction: Blame, outcome: Hindsight, now_said: Blame) -> bool | None:
    if prediction == "unknown":
        return None
    if outcome == "base_broke":
        return prediction not in EXCUSES
    if prediction in RERUN_CURES:
        return outcome == "rerun_passed"
    # A rerun that fails again fits the change and the base branch equally well.
    return False if prediction == "this_change" and now_said in RERUN_CURES else None
