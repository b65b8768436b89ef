"""What the agent has told us about one command."""

from collections.abc import Iterable

from msgspec import Struct

from firstfault.core.identity import Result, Step
from firstfault.core.text.command_paths import CommandPaths

TIMEOUT_EXIT_CODE = 124  # coreutils' `timeout`

# The result of a whole is the first of these that any of its parts has.
_WORST_FIRST: tuple[Result, ...] = (
    "running",
    "failure",
    "timeout",
    "error",
    "cancellation",
    "unknown",
    "success",
)


class Command(Struct, kw_only=True, omit_defaults=True):
    step: str | None
    started_at: float
    heard_at: float  # by the log's clock, since a runner's may be wrong
    last_sign_at: float  # by the runner's
    finished_at: float | None = None
    exit_code: int | None = None
    cancelled: bool = False
    hung: bool = False
    lost: bool = False
    quarantined: bool = False  # it failed, and the agent was told to exit with 0
    paths: CommandPaths | None = None

    @property
    def result(self) -> Result:
        if self.exit_code is not None:
            return command_result(self.exit_code, self.cancelled)
        return "error" if self.lost else "running"


def command_result(exit_code: int, cancelled: bool) -> Result:
    if cancelled:
        return "cancellation"
    if exit_code == TIMEOUT_EXIT_CODE:
        return "timeout"
    return "failure" if exit_code else "success"


def worst(results: Iterable[Result]) -> Result:
    found = set(results)
    return next((result for result in _WORST_FIRST if result in found), "skip" if found else "unknown")


def command_steps(commands: Iterable[Command]) -> list[Step]:
    """Commands that share a step's name are one step, which passes only if they all do."""
    by_name: dict[str, list[Command]] = {}
    for command in sorted(commands, key=lambda command: command.started_at):
        if command.step is not None:
            by_name.setdefault(command.step, []).append(command)
    return [
        Step(
            name,
            worst(command.result for command in group),
            started_at=group[0].started_at,
            finished_at=group[-1].finished_at,
            exit_code=next(
                (command.exit_code for command in group if command.exit_code), group[-1].exit_code
            ),
        )
        for name, group in by_name.items()
    ]
