"""`firstfault gate`: the precision gate's answer as an exit status."""

import os
import time
from collections.abc import Callable

from firstfault.cli.client import Client
from firstfault.cli.job_flags import given
from firstfault.cli.parser import Parser, add_repository, number
from firstfault.core.answers.precision import CaseAnswer, GateAnswer
from firstfault.core.errors import InputError, Unavailable
from firstfault.core.text.decoding import printable
from firstfault.producers.agent.ci import detect

POLL_SECONDS = 2.0


def main(parser: Parser) -> int:
    parser.add_argument("--pr", metavar="N", help="the pull request; found by itself inside CI")
    parser.add_argument("--sha", help="stay pending unless this is the head; found by itself inside CI")
    parser.add_argument("--wait", metavar="SECONDS", type=number(float, 0), default=0, help="while pending")
    add_repository(parser)
    args, ci = parser.parse(), detect(os.environ)
    if not (pr := given(args, os.environ, "pr") or ci.pr):
        raise InputError("the pull request is not known; give --pr or set FIRSTFAULT_PR")
    sha = given(args, os.environ, "sha") or (ci.sha if pr == ci.pr else "")
    client = Client(args)
    answer = wait_for(lambda: client.ask("gate", GateAnswer, pr=pr, sha=sha), args.wait)
    lines = [f"{answer.state}: {answer.description}"]
    lines += [_case_line(case) for case in answer.cases if case.standing != "passed" or case.dead_end]
    lines += [f"  {g.name}: needs one of {', '.join(g.members)}" for g in answer.groups if not g.approved_by]
    print(*map(printable, lines), sep="\n")
    return 0 if answer.state == "open" else 1


def _case_line(case: CaseAnswer) -> str:
    metric = f" ({case.metric})" if case.metric else ""
    return (
        f"  {case.case} on {case.hardware}: {', '.join(filter(None, (case.standing, case.dead_end)))}{metric}"
    )


def wait_for(
    ask: Callable[[], GateAnswer],
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> GateAnswer:
    """Ride out a pending gate, and a server that is down, until the time is up."""
    deadline = clock() + seconds
    while True:
        try:
            answer = ask()
            if answer.state != "pending" or clock() >= deadline:
                return answer
        except Unavailable:
            if clock() >= deadline:
                raise
        sleep(max(0.0, min(POLL_SECONDS, deadline - clock())))
