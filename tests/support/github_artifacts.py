"""The local GitHub's artifacts. As on GitHub, they name their run, and neither a job nor an attempt."""

import io
import zipfile
from itertools import count

from tests.support.github_actions import LINK_SECONDS
from tests.support.github_routes import stamp
from tests.support.github_server import REPO, Reply, problem


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


class Artifacts:
    def __init__(self, server):
        self.server, self.rows, self._contents, self._ids = server, {}, {}, count(3_000_000_001)
        server.route("GET", REPO + r"/actions/runs/(?P<run>\d+)/artifacts", self._list)
        server.route("GET", REPO + r"/actions/artifacts/(?P<number>\d+)/zip", self._download)

    def upload(self, run, name, files):
        """`files` are by name, or one file's bytes for `archive: false`. Return what the job logs."""
        number = next(self._ids)
        content = self._contents[number] = files if isinstance(files, bytes) else zipped(files)
        self.rows[number] = {
            "id": number,
            "name": name,
            "size_in_bytes": len(content),
            "expired": False,
            "created_at": stamp(self.server.clock()),
            "workflow_run": {"id": run["id"]},
        }
        size = f"Final size is {len(content)} bytes"
        return f"Artifact {name} has been successfully uploaded! {size}. Artifact ID is {number}\n"

    def _list(self, request, repo, run):
        if not self.server.actions._find(repo, run):
            return problem(404, "Not Found")
        rows = [row for row in reversed(self.rows.values()) if row["workflow_run"]["id"] == int(run)]
        return self.server.refusal("artifacts") or self.server.actions._page(request, "artifacts", rows)

    def _download(self, request, repo, number):
        if not (row := self.rows.get(int(number))):
            return problem(404, "Not Found")
        if row["expired"]:
            return problem(410, "Artifact has expired")
        storage, path = self.server.actions.storage, f"/artifacts/{number}"
        storage.links[path] = (self._contents[int(number)], request.at + LINK_SECONDS)
        return Reply(302, headers={"Location": f"{storage.url}{path}?sig=signed"})
