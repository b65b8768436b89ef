"""The `firstfault` command. Each subcommand's module is imported only when it is used."""

import gc
import os
import signal
import sys
from importlib import import_module
from types import ModuleType

from firstfault.cli.parser import Parser
from firstfault.core.errors import InputError, Refused, Unavailable

# Each has a module in commands/, whose `main` is a `parser.Command`.
COMMANDS = {
    "analyze": "Say what broke first in logs on disk or in a run on GitHub, with no server.",
    "action": "What the GitHub Action runs: a comment, a job summary and annotations, with no server.",
    "loss": "Compare training losses with a baseline.",
    "bisect": "Find the commit that made a command fail, its losses drift or a KPI move, with no server.",
    "kpis": "Check KPIs against their baselines, and list their series.",
    "baselines": "Import, list, export, roll back and promote baselines.",
    "gate": "Exit with 0 if a pull request's precision gate is open, and 1 if it is closed or pending.",
    "flaky": "List the tests, steps or signatures that both failed and passed on one commit.",
    "quarantine": "Add, list and remove the tests whose known errors fail no job.",
    "feedback": "Show how often the analyses were right, and export the disputed ones.",
    "incidents": "List incidents, and acknowledge, mitigate or resolve them.",
    "search": "Find a string in stored logs, and when it first appeared.",
    "oncall": "Say who is on duty, send a test page, or print the duty log.",
    "rules": "Check the rules that classify failures.",
    "mcp": "Give a coding agent read-only tools, over the Model Context Protocol on stdio.",
    "run": "Run a command in CI and stream its output. The exit status is the command's own.",
    "finish": "End a job whose steps were wrapped with `run --step`.",
    "flush": "Deliver what earlier runs left in the spool.",
    "job-started": "In a GitHub runner's hook, get the job a token of its own.",
    "ingest": "Send finished logs to the pipeline.",
    "backfill": "Load recent runs from GitHub. It notifies nobody.",
    "serve": "Run the pipeline.",
    "doctor": "Check the settings and each connection, and say what to fix. It changes nothing.",
    "dashboards": "Export the Grafana dashboards, or upload them.",
    "shadow": "Show what shadow mode or a switch has held back.",
    "dead-letters": "List and replay events that could not be processed.",
    "damage": "List and acknowledge damage to Kafka's topics.",
}
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def main() -> None:
    try:
        sys.exit(dispatch(sys.argv[1:] or ["--help"]))
    except InputError as error:
        _fail(error, 2)
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}: install firstfault with its [server] extra", 2)
    except (Refused, Unavailable) as error:
        _fail(error, 3)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        # The reader has what it wanted, as `head` does. Python would complain again when it flushes.
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        _fail(f"cannot use {error.filename}: {error.strerror}" if error.filename else error, 2)


def dispatch(argv: list[str]) -> int:
    if argv == ["--version"]:
        from importlib.metadata import version

        print(f"firstfault {version('firstfault')}")
        return 0
    about = "Says what broke first in a CI job. Each command takes --help; --version prints the version."
    name, parser = Parser("firstfault", about, argv).choose(COMMANDS)
    return _load(name).main(parser) or 0


def _load(command: str) -> ModuleType:
    # Our arrays are too small for BLAS's threads, which spin at first. A wrapped job must not inherit this.
    given = os.environ.get(_BLAS_THREADS)
    os.environ.setdefault(_BLAS_THREADS, "1")
    gc.disable()  # what is imported stays, so the collector need not look at it, now or later
    try:
        return import_module(f"firstfault.cli.commands.{command.replace('-', '_')}")
    finally:
        gc.freeze()
        gc.enable()
        if given is None:
            del os.environ[_BLAS_THREADS]


def _fail(error: Exception | str, status: int) -> None:
    print(f"firstfault: {error}", file=sys.stderr)
    sys.exit(status)
