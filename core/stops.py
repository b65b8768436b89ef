"""`run --stop-on`: what the agent writes into the log, and what the server tells it."""

from typing import Literal, get_args

from msgspec import Struct

from firstfault.core.global_tables import GlobalTable
from firstfault.core.identity import Repo
from firstfault.core.text.regexes import lazy_regex

StopReason = Literal["nan", "diverged", "hang"]
REASONS: tuple[StopReason, ...] = get_args(StopReason)
STOPPED = 121  # the exit status, which no shell, signal or test runner gives a meaning

# The CI's finished log is all that some readers get, so these lines are the whole record of a stop.
STOPPING = "firstfault: stopping the command (--stop-on {reason}): {why}"
DETAIL = "firstfault: | {text}"
DONE = "firstfault: stopped the command (--stop-on {reason}), and exiting with {status}"
STOP_LINE = rf"^firstfault: (?:(stopping|stopped) the command \(--stop-on ({'|'.join(REASONS)})\)|\| )"
STOP_WORDS = lazy_regex(STOP_LINE)


class Divergences(Struct, omit_defaults=True):
    """The trainings of one pull request, or of one run, that are still going and cannot match any more."""

    streams: dict[str, str] = {}  # why, by the stream's id; oldest first
    full_run: bool = False  # somebody has asked for whole series


class StopAnswer(Struct, frozen=True):
    stream: str
    diverged: str  # how; empty where the command should go on


DIVERGENCES = GlobalTable("divergences", Divergences)


def divergences_key(repo: Repo, run: str, pr: int | None) -> str:
    return f"{repo.key}/run {run}" if pr is None else f"{repo.key}/{pr}"
