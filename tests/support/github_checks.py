"""The local GitHub's check runs."""

from itertools import count

from tests.support.github_server import REPO, Reply, invalid, problem

LEVELS = ("notice", "warning", "failure")


class CheckRuns:
    def __init__(self, server):
        self.server = server
        self.rows = []  # oldest first
        self._ids = count(70_000_000_001)
        server.route("GET", REPO + r"/commits/(?P<sha>\w+)/check-runs", self._list)
        server.route("POST", REPO + "/check-runs", self._create)

    def _list(self, request, repo, sha):
        """By default, the latest of each name."""
        latest = {row["name"]: row for row in self.rows if (row["repo"], row["head_sha"]) == (repo, sha)}
        rows = [row for name, row in latest.items() if request.query.get("check_name", name) == name]
        return self.server.refusal("checks") or Reply(200, {"total_count": len(rows), "check_runs": rows})

    def _create(self, request, repo):
        if not request.account.is_app:
            return problem(403, "You must authenticate via a GitHub App.")
        if refusal := self.server.refusal("checks") or self.server.refusal("checks:write"):
            return refusal
        output = request.body["output"]
        if not (request.body["name"] and output["title"] and output["summary"]):
            return invalid("name, title and summary are required")
        if len(output["annotations"]) > 50 or not all(map(_is_valid, output["annotations"])):
            return invalid("annotations are invalid")
        self.rows.append(request.body | {"id": next(self._ids), "repo": repo})
        return Reply(201, self.rows[-1])


def _is_valid(annotation):
    return (
        annotation["path"]
        and 1 <= annotation["start_line"] <= annotation["end_line"]
        and annotation["annotation_level"] in LEVELS
        and 0 < len(annotation["message"].encode()) <= 65_536
        and len(annotation["title"]) <= 255
    )
