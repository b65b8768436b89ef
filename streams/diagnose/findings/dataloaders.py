"""A data loader only relays what its worker raised, and the worker's exception is the failure."""

import re
from collections.abc import Sequence

from firstfault.core.identity import short_hash
from firstfault.streams.diagnose.findings.classification import Classification, RuleMatch
from firstfault.streams.diagnose.findings.places import Block, own_code
from firstfault.streams.diagnose.findings.signatures import normalise
from firstfault.streams.diagnose.findings.wording import category_advice, category_cause

RELAY = "dataloader.worker_raised"


def classify_worker(matches: Sequence[RuleMatch], block: Block) -> Classification | None:
    relay = next((match for match in matches if match.rule.name == RELAY), None)
    if relay is None:
        return None
    values = relay.captures()
    below = [(number, text) for number, text in block if number > relay.line]
    # A KeyError prints its message's repr, which puts the worker's whole traceback inside one line.
    inside = relay.text.replace("\\'", "'").split("\\n")[1:]
    lines = list(enumerate(inside)) or below
    raised = re.compile(rf"(?:^|\]: |^E +|^    )(?:\w+\.)*{re.escape(values.get('type', ''))}(?:: (.*)|$)")
    line, places = relay.line, own_code(block, relay.line)
    for number, text in lines:
        if error := raised.search(text):
            values["message"] = error[1] or ""
            if in_worker := own_code(lines, number):
                values["file"], places = str(in_worker[0]), in_worker
            line = relay.line if inside else number
            break
    message = normalise(values.get("message", ""))
    return Classification(
        category="dataloader_crash",
        signature=short_hash(RELAY, values.get("type"), message),
        generic=not message,
        transient=any(match.rule.transient for match in matches if match.line == line),
        cause=category_cause("dataloader_crash", values),
        advice=category_advice("dataloader_crash", values),
        own_code=places,
        rule=RELAY,
        strength="cause",
        line=line,
    )
