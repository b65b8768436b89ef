"""What `run --stop-on` and `--hang-after` ask for. Without them this module is never imported."""

import os
from argparse import Namespace
from collections.abc import Callable, Collection
from functools import partial

from firstfault.cli import job_flags
from firstfault.core.errors import InputError
from firstfault.core.settings.diagnosis import DiagnosisSettings
from firstfault.core.settings.section import Duration
from firstfault.core.stops import REASONS
from firstfault.producers.agent.follow import Follower
from firstfault.producers.agent.process import say
from firstfault.producers.agent.stop import Stopper
from firstfault.producers.agent.tap import Frames


def stopper_from(args: Namespace, name: str, follower: Follower, is_sent: bool) -> Callable[[int], Stopper]:
    """`name` is that of the console's stream."""
    reasons = set(job_flags.given(args, os.environ, "stop_on").lower().replace(",", " ").split())
    if unknown := sorted(reasons.difference(REASONS)):
        raise InputError(f"--stop-on takes {', '.join(REASONS)}, not {unknown[0]!r}")
    if "diverged" in reasons and not (
        is_sent and job_flags.destination_from(args, os.environ).kind == "server"
    ):
        reasons.remove("diverged")
        say("a loss that diverges will not stop this command, since only --server knows the baseline")
    hang_after = _hang_after(job_flags.given(args, os.environ, "hang_after"))
    # Python holds back 8 KB of what it prints into a pipe, so a healthy training could seem silent for hours.
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    return partial(Stopper, partial(_watch, args, name, follower, reasons, hang_after), hang_after)


def _hang_after(text: str) -> float:
    try:
        seconds = Duration.parse(text) if text else DiagnosisSettings().hang_after
    except ValueError as error:
        raise InputError(f"--hang-after: {error}") from None
    if seconds < 1:
        raise InputError("--hang-after must be at least 1s")
    return seconds


def _watch(
    args: Namespace,
    name: str,
    follower: Follower,
    reasons: Collection[str],
    hang_after: float,
    frames: Frames,
) -> str | None:
    """The watch's own process makes the slow imports."""
    from firstfault.producers.agent.watch import divergence_asker, watch

    losses = diverged = None
    if "nan" in reasons:
        from firstfault.cli import pattern_cache
        from firstfault.streams.diagnose.losses.lasting import NonFiniteWatch

        pattern_cache.install()
        losses = NonFiniteWatch(args.encoding)
    if "diverged" in reasons:
        from firstfault.producers.agent.recorder import console_stream

        job, server = (
            job_flags.job_from(args, os.environ),
            job_flags.destination_from(args, os.environ).address,
        )
        diverged = divergence_asker(server, job_flags.token_from(os.environ), job, console_stream(job, name))
    return watch(frames, follower, hang_after if "hang" in reasons else None, losses, diverged)
