"""`firstfault run`: runs a command in CI and streams its output.

The command waits for every import at the top of this file. The recorder's process makes the slow ones.
"""

import os
import time
from argparse import REMAINDER, Namespace
from functools import partial
from shutil import which

from firstfault.cli import job_flags
from firstfault.cli.parser import Parser
from firstfault.core.errors import InputError
from firstfault.core.text.decoding import checked_encoding
from firstfault.producers.agent.ci import detect, inside_ci
from firstfault.producers.agent.follow import Follower
from firstfault.producers.agent.reports import Reports
from firstfault.producers.agent.tap import CANCELLED, EXITED, Frames
from firstfault.producers.agent.wrapper import run_unwatched, wrap


def main(parser: Parser) -> int:
    _add_flags(parser)
    argv = parser.argv
    name = os.urandom(8).hex()  # of the console's stream
    command = argv[argv.index("--") + 1 :] if "--" in argv else []
    try:
        args = parser.parse_args(argv)
        # Either the rest of a flag's unquoted value precedes the command, or the command has a -- of its own.
        if "--" in argv and (before := args.command[: -len(command) - 1]) and argv[0].startswith("-"):
            both_run = which(before[0]) and command and which(command[0])
            if both_run and len(before) > 1:
                second, command = command[0], []  # `kubectl exec pod -- rm` must not run here, even in CI
                raise InputError(
                    f"is the command {before[0]!r} or {second!r}? Quote flags' values, and put -- first"
                )
            if both_run or not which(before[0]):
                raise InputError(f"{before[0]!r} stands before --, but is no flag; is a quote missing?")
        command = args.command[1:] if args.command[:1] == ["--"] else args.command
        if not command:
            raise InputError("there is no command to run; put it after --")
        stop_on = job_flags.given(args, os.environ, "stop_on")
        is_sent = not stop_on or any(job_flags.given(args, os.environ, flag) for flag in ("server", "kafka"))
        if is_sent:
            job_flags.check_job(args, os.environ)
        args.encoding = checked_encoding(job_flags.given(args, os.environ, "encoding") or "utf-8")
        follower = Follower(args.follow or os.environ.get("FIRSTFAULT_FOLLOW", "").splitlines())
        reports = Reports(args.junit or os.environ.get("FIRSTFAULT_JUNIT", "").splitlines())
        stopper = None
        if stop_on:
            from firstfault.cli.stop_flags import stopper_from

            stopper = stopper_from(args, name, follower, is_sent)
    except Exception as error:
        is_usage = isinstance(error, InputError)
        # Outside CI, a mistake is better reported. In CI it must not cost the job.
        if not command or (is_usage and not inside_ci(os.environ)):
            raise
        run_unwatched(command, str(error) if is_usage else repr(error))
    record = partial(_record, args, command, name, follower, reports, time.time()) if is_sent else _discard
    quarantine = partial(_ask_quarantine, args, command, name) if args.quarantine and is_sent else None
    wrap(command, record, quarantine, stopper)


def _add_flags(parser: Parser) -> None:
    parser.usage = "%(prog)s [FLAGS] -- COMMAND..."
    parser.add_argument(
        "--step", metavar="NAME", help="the step's name; without it the command is the whole job"
    )
    parser.add_argument("--case", metavar="NAME", help="the loss check's case (default: the step's name)")
    parser.add_argument(
        "--follow", metavar="GLOB", action="append", help="also send these files; may be repeated"
    )
    parser.add_argument(
        "--junit", metavar="GLOB", action="append", help="JUnit reports that it writes; may be repeated"
    )
    parser.add_argument("--encoding", metavar="NAME", help="of its output and files (default: utf-8)")
    parser.add_argument(
        "--quarantine", action="store_true", help="exit with 0 if all that failed is quarantined tests"
    )
    parser.add_argument(
        "--stop-on", metavar="REASONS", help="end a command that is lost: any of nan,diverged,hang"
    )
    parser.add_argument("--hang-after", metavar="DURATION", help="the silence that is a hang (default: 30m)")
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="the command and its arguments")
    job_flags.add_where(parser)
    job_flags.add_job(parser)


def _record(
    args: Namespace,
    command: list[str],
    name: str,
    follower: Follower,
    reports: Reports,
    started_at: float,
    frames: Frames,
) -> str | None:
    from firstfault.cli.commands.finish import open_shipper
    from firstfault.core.text.redaction import secret_values
    from firstfault.producers.agent.masks import JobMasks
    from firstfault.producers.agent.recorder import Recorder, console_stream

    job = job_flags.job_from(args, os.environ)
    console = console_stream(
        job, name, *(job_flags.given(args, os.environ, flag) for flag in ("step", "case"))
    )
    secrets = [*secret_values(os.environ), *filter(None, [job_flags.token_from(os.environ)])]
    shipper, masks = open_shipper(args, job), JobMasks(detect(os.environ).scratch)
    recorder = Recorder(
        job,
        console,
        shipper,
        follower,
        secrets,
        reports=reports,
        masks=masks,
        encoding=args.encoding,
        command=command,
    )
    return recorder.record(frames, started_at)


def _discard(frames: Frames) -> None:
    while not frames.closed and not any(frame.channel in (EXITED, CANCELLED) for frame in frames.read(60)):
        pass


def _ask_quarantine(args: Namespace, command: list[str], name: str) -> tuple[bool, str]:
    from firstfault.producers.agent.quarantine import ask_for_cover
    from firstfault.producers.agent.recorder import console_stream

    kind, address = job_flags.destination_from(args, os.environ)
    if kind != "server":
        return False, "--quarantine needs --server, since Kafka gives no answers"
    job = job_flags.job_from(args, os.environ)
    return ask_for_cover(address, job_flags.token_from(os.environ), job, console_stream(job, name), command)
