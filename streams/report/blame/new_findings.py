"""Makes a finding of a new failure that the diagnosis, which knows no history, did not pick."""

from msgspec.structs import replace

from firstfault.core.failures import Failure
from firstfault.core.findings import Finding
from firstfault.core.identity import Job
from firstfault.streams.diagnose.findings.job import with_id
from firstfault.streams.diagnose.findings.reproduce import reproducing
from firstfault.streams.diagnose.findings.wording import category_advice, category_cause
from firstfault.streams.diagnose.rules.categories import DIAGNOSTICS
from firstfault.streams.report.blame import wording as say

NEW_RULE = "blame.new"


def finding_for(member: Failure, lead: Finding, job: Job) -> Finding:
    """`lead` is the first finding of its step."""
    if member.kind == "test":
        message = "" if member.text == member.subject else member.text
        category, values = "test_failure", {"test": member.subject, "message": message}
    elif member.kind == "diagnostic" and lead.sure_category in DIAGNOSTICS:
        place, _, message = member.text.partition(": ")
        category, values = lead.sure_category, {"file": place, "message": message}
    else:
        category, values = "unknown", {}
    said = say.ended_with(member.subject) if member.kind == "status" else say.printed(member.text)
    finding = Finding(
        category=category,
        signature=member.id.hex(),
        generic=member.kind == "status",
        stream=member.stream or lead.stream,
        step=lead.step,
        line=member.line or lead.line,
        text=member.text,
        lines=member.lines if member.line else lead.lines,
        cause=category_cause(category, values) if values else said,
        advice=category_advice(category, values) if values else say.LOOK_THERE,
        rule=NEW_RULE,
        score=lead.score,
        certain=True,
    )
    command = reproducing(finding, member.subject if member.kind == "test" else "", b"")
    return with_id(replace(finding, reproduce=command), job)
