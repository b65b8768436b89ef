"""The local GitHub's history of commits, and workflows that can be dispatched, read from real files."""

import re

import yaml

from tests.support.github_routes import stamp
from tests.support.github_server import REPO, Reply, problem

MAX_INPUTS = 25


class Dispatches:
    def __init__(self, server):
        self.server = server
        self.workflows = {}  # by file
        self.parents, self.branches, self.pulls = {}, {}, {}
        self.started = []  # each run, with its workflow's file and its inputs
        workflow = REPO + r"/actions/workflows/(?P<file>[\w.-]+\.ya?ml)"
        server.route("GET", workflow + "(?P<runs>/runs)?", self._get)
        server.route("POST", workflow + "/dispatches", self._dispatch)
        server.route("GET", REPO + r"/compare/(?P<base>.+)\.\.\.(?P<head>.+)", self._compare)
        server.route("GET", REPO + r"/commits/(?P<sha>\w+)/pulls", self._pulls)

    def add_workflow(self, file, text):
        self.workflows[file] = yaml.safe_load(text)

    def commit(self, sha, branch="main", pr=None):
        self.parents[sha] = [self.branches[branch]] if branch in self.branches else []
        self.branches[branch] = sha
        self.pulls[sha] = [{"number": pr, "merged_at": stamp(self.server.clock())}] if pr else []

    def _get(self, request, repo, file, runs):
        if file not in self.workflows:
            return problem(404, "Not Found")
        if not runs:
            return Reply(200, {"name": self.workflows[file]["name"]})
        own = [run for run, started_by, _ in reversed(self.started) if started_by == file]
        return self._page(request, "workflow_runs", own)

    def _dispatch(self, request, repo, file):
        if refusal := self.server.refusal("actions"):
            return refusal
        if (workflow := self.workflows.get(file)) is None:
            return problem(404, "Not Found")
        ref, inputs = request.body.get("ref"), request.body.get("inputs", {})
        if "workflow_dispatch" not in (triggers := workflow[True]):  # YAML reads `on` as true
            return problem(422, "Workflow does not have 'workflow_dispatch' trigger")
        if ref not in self.branches:
            return problem(422, f"No ref found for: {ref}")
        declared = triggers["workflow_dispatch"]["inputs"]
        if (unexpected := sorted(inputs.keys() - declared.keys())) or len(inputs) > MAX_INPUTS:
            return problem(422, f"Unexpected inputs provided: {unexpected}")
        for name, about in declared.items():
            if about.get("required") and not (inputs.get(name) and isinstance(inputs[name], str)):
                return problem(422, f"Required input '{name}' not provided")
        title = re.sub(r"\${{ inputs\.(\w+) }}", lambda name: inputs[name[1]], workflow.get("run-name", ""))
        run = self.server.actions.start_run(
            repo,
            workflow=workflow["name"],
            run_name=title,
            sha=self.branches[ref],
            branch=ref,
            event="workflow_dispatch",
        )
        self.started.append((run, file, inputs))
        return Reply(204)

    def _compare(self, request, repo, base, head):
        base, head = (self.branches.get(name, name) for name in (base, head))
        if not {base, head} <= self.parents.keys():
            return problem(404, "Not Found")
        old, new = self._history(base), self._history(head)
        added = [sha for sha in new if sha not in old]
        status = ("ahead" if added else "identical") if base in new else "diverged" if added else "behind"
        commits = [{"sha": sha, "parents": [{"sha": one} for one in self.parents[sha]]} for sha in added]
        reply = self._page(request, "commits", commits)
        shared = [sha for sha in new if sha in old] or [base]
        reply.body |= {
            "status": status,
            "total_commits": len(added),
            "merge_base_commit": {"sha": shared[-1]},
        }
        return reply

    def _pulls(self, request, repo, sha):
        return self.server.page(request, self.pulls[sha])

    def _history(self, sha):
        return [*(old for parent in self.parents[sha] for old in self._history(parent)), sha]

    def _page(self, request, field, items):
        reply = self.server.page(request, items)
        reply.body = {field: reply.body}
        return reply
