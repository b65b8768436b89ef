"""The tools as an agent sees them. Their docstrings are its manual."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from firstfault.cli.inputs.run_urls import run_address
from firstfault.cli.inputs.series_source import is_url
from firstfault.cli.mcp.answers import answer
from firstfault.cli.mcp.diagnosis import details, overview
from firstfault.cli.mcp.local import Local
from firstfault.cli.mcp.remote import Remote
from firstfault.core.answers.failures import MAX_AROUND, LogLines
from firstfault.core.errors import InputError, Refused, Unavailable

_INSTRUCTIONS = (
    "Says what broke first in CI, and changes nothing. Start with a diagnose tool rather than reading a log. "
    "An answer's `left_out` counts what did not fit, and … ends a text that was cut."
)

RepoName = Annotated[str, Field(description="owner/name; by default the one that this was started with")]
Positive = Annotated[int, Field(ge=1)]
Tolerance = Annotated[float | None, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Tools:
    local: Local
    remote: Remote

    def diagnose_file(self, path: str) -> str:
        """Say what broke first in a log of any size, a JUnit report, or a folder, .zip, .gz or .zst of them.

        Gives each fault once, with its line, the code at fault and the command that reproduces it.
        `struck` counts the places that it hit, and `took_down` the later steps that failed because of it.
        Where `job_result` is unknown, the log does not say that it failed, and the fault may be a guess.
        """
        found = self.local.diagnosis(self._unless_stored(path))
        return answer(overview(found), details(found))

    def diagnose_run(self, run: str | int, repo: RepoName = "") -> str:
        """Say what broke first in a CI run, given by its id or its address on GitHub.

        With a firstfault server, each fault's `blame` says whether it is this change's, flaky, broken on
        the base branch or the infrastructure's, and each job's latest attempt counts. Without a server,
        give the address; the logs then come from GitHub.
        """
        if is_url(str(run)) and not self.remote.server:
            return self.diagnose_file(str(run))
        server, run = self._server_of(str(run), repo)
        found = server.run(run)
        return answer({"run": run, **overview(found)}, details(found))

    def diagnose_pull_request(self, pr: Positive, sha: str = "", repo: RepoName = "") -> str:
        """Say what broke in a pull request's runs, and what is to blame. Needs a firstfault server.

        It reads the runs of the commit `sha`, by default that of the newest run.
        """
        return answer(*self._server(repo).pull_request(pr, sha))

    def log_lines(
        self,
        path: str = "",
        line: Positive | None = None,
        run: str | int = "",
        finding: str = "",
        around: Annotated[int, Field(ge=0, le=MAX_AROUND)] = 20,
        repo: RepoName = "",
    ) -> str:
        """Show the numbered lines around a fault.

        Give its `path` and `line`. If a server diagnosed it, give `run` and `finding` instead, and `line`
        only to look elsewhere in the same log.
        """
        if run and finding:
            server, run = self._server_of(str(run), repo)
            stored = server.ask("lines", LogLines, run=run, finding=finding, line=line, around=around)
            centre, lines = stored.line, stored.lines
        elif path and line:
            centre, lines = line, self.local.lines(self._unless_stored(path), line - around, line + around)
        else:
            raise InputError("give `path` and `line`, or `run` and `finding`")
        if not lines:
            raise InputError(f"no log has lines near {centre} there; a report's fault has only its excerpt")
        nearest_first = sorted(lines, key=lambda one: abs(one[0] - centre))
        return answer({"line": centre}, {"lines": nearest_first}, arrange=sorted)

    def failure_history(self, test: str = "", signature: str = "", repo: RepoName = "") -> str:
        """Say since when, where and how often a test has failed, or a fault's signature has occurred.

        Give one of the two in full, as a diagnosis has it, since a part has no hits. `flakes` counts those
        that passed on the same commit. Needs a firstfault server.
        """
        return answer(*self._server(repo).history(test, signature))

    def loss_diff(
        self,
        observed: str,
        baseline: str,
        atol: Tolerance = None,
        rtol: Tolerance = None,
        metric: str | None = None,
        log_every: Positive | None = None,
        case: str = "",
        hardware: str = "",
    ) -> str:
        """Compare two trainings' losses step by step, and show where they part.

        Each is the path of a log, a table, a tracker's file or a trainer's output folder. `case` and
        `hardware` pick the project's settings; with none, the losses must be equal.
        """
        given = {"atol": atol, "rtol": rtol, "metric": metric, "log_every": log_every}
        return answer(*self.local.loss_diff(observed, baseline, case, hardware, **given))

    def _server(self, repo: str) -> Remote:
        if not self.remote.server:
            raise InputError("this needs a firstfault server: the user can set FIRSTFAULT_SERVER")
        return self.remote._replace(repo=repo or self.remote.repo)

    def _server_of(self, run: str, repo: str) -> tuple[Remote, str]:
        if not is_url(run):
            return self._server(repo), run
        address = run_address(run)
        return self._server(address["repo"])._replace(host=address["host"].lower()), address["run"]

    def _unless_stored(self, path: str) -> str:
        """A GitHub token that happens to be set must not show more than the server's token may see."""
        if is_url(path) and self.remote.server:
            raise InputError("with a firstfault server, give a run's address as `run`")
        return path


def mcp_server(tools: Tools) -> MCPServer:
    server = MCPServer(
        "firstfault", instructions=_INSTRUCTIONS, version=version("firstfault"), log_level="WARNING"
    )
    for tool in (
        tools.diagnose_file,
        tools.diagnose_run,
        tools.diagnose_pull_request,
        tools.log_lines,
        tools.failure_history,
        tools.loss_diff,
    ):
        hints = ToolAnnotations(read_only_hint=True)
        server.add_tool(_explaining(tool), annotations=hints, structured_output=False)
    return server


def _explaining(tool: Callable[..., str]) -> Callable[..., str]:
    """An error may quote a file, so it is an answer like any other."""

    @wraps(tool)
    def call(**arguments: object) -> str:
        try:
            return tool(**arguments)
        except (InputError, Refused, Unavailable, OSError) as error:
            raise ToolError(answer({"error": str(error)})) from error

    return call
