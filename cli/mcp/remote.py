"""Answers from a server. Each is a GET with the user's token, so the server decides what may be seen."""

from argparse import Namespace
from contextlib import closing
from typing import NamedTuple, TypeVar

import msgspec

from firstfault.cli.client import Client
from firstfault.cli.mcp.diagnosis import Lists, details, overview
from firstfault.core.answers.failures import History
from firstfault.core.answers.quarantine import QuarantineList
from firstfault.core.answers.runs import RunList
from firstfault.core.errors import InputError
from firstfault.streams.report.summary.json_types import RunJson

T = TypeVar("T")

_MAX_RUNS = 500  # a whole page
_RUNS_READ = 10

FactsAndLists = tuple[dict[str, object], Lists]


class Remote(NamedTuple):
    server: str
    repo: str | None
    host: str | None

    def ask(self, path: str, answer: type[T], **query: object) -> T:
        with closing(Client(Namespace(**self._asdict()))) as client:
            return client.ask(path, answer, None, **query)

    def run(self, run: str) -> RunJson:
        found = self.ask("jobs", RunJson, run=run)
        if not found["jobs"]:
            raise InputError(f"the server has no job of run {run}; it may not have started")
        return found

    def pull_request(self, pr: int, sha: str) -> FactsAndLists:
        """The runs of one commit. Those that did not pass come first, and the first few are read."""
        newest = self.ask("runs", RunList, pr=pr, sha=sha, limit=1).runs
        if not newest:
            raise InputError(f"the server has no run of pull request {pr}" + (f" at {sha}" if sha else ""))
        listed = self.ask("runs", RunList, pr=pr, sha=newest[0].sha, limit=_MAX_RUNS)
        lists: Lists = {"runs": []}
        unsure = [run for run in listed.runs if run.result not in ("success", "skip")]
        for place, run in enumerate([*unsure, *(run for run in listed.runs if run not in unsure)]):
            said: dict[str, object] = {"run": run.run, "workflow": run.workflow, "result": run.result}
            if place < min(len(unsure), _RUNS_READ):
                said |= overview(found := self.run(run.run))
                for name, items in details(found, run=run.run).items():
                    lists.setdefault(name, []).extend(items)
            lists["runs"].append(said)
        counts = {"run_count": len(listed.runs), "runs_not_passed": len(unsure)}
        return {"sha": newest[0].sha, **counts, "has_older_runs": bool(listed.next)}, lists

    def history(self, test: str, signature: str) -> FactsAndLists:
        facts = msgspec.to_builtins(self.ask("history", History, test=test, signature=signature))
        lists = {name: facts.pop(name) for name in list(facts) if isinstance(facts[name], list | tuple)}
        entries = self.ask("quarantine", QuarantineList, test=test).entries
        entry = next((one for one in entries if test or one.signature == signature), None)
        return facts | {"quarantine": entry and {"owner": entry.owner, "expires_at": entry.expires_at}}, lists
