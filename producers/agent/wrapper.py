"""Runs the command so that it cannot tell that it is watched.

This process only passes on output, signals and the exit status, and imports nothing slow. All else happens
in the recorder's process. Until the command is released, any failure is undone by becoming the command.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

from firstfault.producers.agent import process
from firstfault.producers.agent.relay import Relay, open_relays
from firstfault.producers.agent.signals import SignalHelper, Signals
from firstfault.producers.agent.tap import Frames, OutputTap

if TYPE_CHECKING:
    from firstfault.producers.agent.stop import Stopper

BACKGROUND_SECONDS = 0.5  # for output that trails the command, such as that of `exec > >(tee log)`
STUCK_READER_SECONDS = 2.0
RECORDER_SECONDS = 4.0
QUARANTINE_SECONDS = 6.0

# Says whether a command that ended with 1, and whose whole output was delivered, may exit with 0, and why.
AskQuarantine = Callable[[], tuple[bool, str]]


def wrap(
    command: Sequence[str],
    record: Callable[[Frames], str | None],
    quarantine: AskQuarantine | None = None,
    stopper_for: "Callable[[int], Stopper] | None" = None,
) -> NoReturn:
    def copy(channel: int, data: bytes) -> None:
        tap.copy(channel, data)
        if stopper:
            stopper.copy(channel, data)

    signals = Signals()
    try:
        relays = open_relays(process.reserve_closed_streams())
        outputs = {target: relay.inlet for relay in relays for target in relay.targets}
        child = process.Child(command, outputs, signals.restore)
        helper = SignalHelper(child.pid)
        tap = OutputTap(record)
        stopper = stopper_for(child.pid) if stopper_for else None
        tap.start()  # threads only after the last fork
        if stopper:
            stopper.start(tap.copy, lambda: signals.told_to_stop)
        for relay in relays:
            relay.start(copy)
    except Exception as error:
        signals.restore()
        run_unwatched(command, repr(error))
    child.release()
    with suppress(OSError):
        process.silence(0)  # whoever writes to it must notice when the command stops reading
    status = signals.forward_until_exit(child.pid, helper, lambda: sum(r.resize() for r in relays) > 0)
    try:
        helper.dismiss()
        stopped = stopper and stopper.finish()
        status = stopped or status
        drained = _drain(relays, signals)
        if stopper and stopped and drained:
            stopper.conclude()
        warning = tap.finish(process.exit_code(status), signals.told_to_stop, RECORDER_SECONDS)
        warning = next((relay.problem for relay in relays if relay.problem), warning)
        covered, remark = False, warning
        if quarantine and process.exit_code(status) == 1 and drained and not signals.told_to_stop:
            covered, why = (False, warning) if warning else _answer_of(quarantine)
            if signals.told_to_stop:
                covered, why = False, "the job was told to stop"
            remark = f"exiting with 0 in place of 1, as {why}" if covered else f"the status 1 stands: {why}"
        if remark and drained:
            process.say(remark, new_line=any(r.mid_line for r in relays if 2 in r.targets))
        status = 0 if covered else status
    finally:
        process.end_like(status)


def run_unwatched(command: Sequence[str], reason: str) -> NoReturn:
    process.say(f"this command's output is not sent: {reason}")
    process.become(command)


def _answer_of(quarantine: AskQuarantine) -> tuple[bool, str]:
    """In a thread, since no client's time-out covers a name's look-up or an answer that trickles in."""
    answers = [(False, "the server did not answer in time")]

    def ask() -> None:
        try:
            answers.append(quarantine())
        except Exception as error:
            answers.append((False, f"asking the server failed: {error!r}"))

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(QUARANTINE_SECONDS)
    return answers[-1]


def _drain(relays: Sequence[Relay], signals: Signals) -> bool:
    """Wait for the last output to be read, however slowly, unless we are told to stop."""
    deadline = time.monotonic() + BACKGROUND_SECONDS
    for relay in relays:
        if not relay.wait(deadline - time.monotonic()):
            relay.stop()
    while not all(relay.wait(0.05) for relay in relays):
        if signals.told_to_stop and time.monotonic() > deadline + STUCK_READER_SECONDS:
            for relay in relays:
                relay.give_up()
            return False
    return True
