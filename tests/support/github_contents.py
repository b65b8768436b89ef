"""The files on the local GitHub's branches. All repositories have the same."""

from base64 import encodebytes
from collections import defaultdict
from hashlib import sha1
from urllib.parse import unquote

from tests.support.github_server import REPO, Reply, problem


class Contents:
    def __init__(self, server):
        self.server = server
        self._branches, self._blobs = defaultdict(dict), {}
        server.route("GET", REPO + "/contents/(?P<path>.+)", self._get)
        server.route("GET", REPO + r"/git/blobs/(?P<sha>\w+)", self._get_blob)

    def put(self, path, content, branch="main"):
        content = content.encode() if isinstance(content, str) else content
        self._branches[branch][path] = sha = sha1(content).hexdigest()
        self._blobs[sha] = content

    def _get(self, request, repo, path):
        files, path = self._branches[request.query.get("ref", "main")], unquote(path)

        def entry(own):
            return {"type": "file" if own in files else "dir", "path": own, "sha": files.get(own, "0" * 40)}

        below = (file.removeprefix(f"{path}/") for file in files if file.startswith(f"{path}/"))
        listed = [entry(f"{path}/{name}") for name in sorted({rest.partition("/")[0] for rest in below})]
        found = entry(path) if path in files else listed[:1_000]
        return self.server.refusal("contents") or (Reply(200, found) if found else problem(404, "Not Found"))

    def _get_blob(self, request, repo, sha):
        return Reply(200, {"encoding": "base64", "content": encodebytes(self._blobs[sha]).decode()})
