"""The local GitHub's pull requests, with their files, reviews, comments and reactions.

Each change adds the webhook that GitHub would send to `server.deliveries`.
"""

import zlib
from collections import Counter, defaultdict
from itertools import count

from tests.support.github_routes import stamp, user
from tests.support.github_server import REPO, Reply, problem

MAX_FILES = 3_000


def repository(name):
    return {"id": zlib.crc32(name.lower().encode()), "full_name": name}


class Pulls:
    def __init__(self, server):
        self.server = server
        self.rows = {}  # by repository and number
        self.permissions = {}  # by login; others can only read
        self._files, self._reviews = {}, defaultdict(list)
        self._ids = count(3_000_000_001)
        pull = REPO + r"/pulls/(?P<pr>\d+)"
        self.get_repository = lambda request, repo: Reply(200, server.described(repository(repo)))
        server.route("GET", REPO, lambda request, repo: self.get_repository(request, repo))
        server.route("GET", REPO + "/pulls", self._list)
        server.route("GET", pull + "(?P<part>/files|/reviews)?", self._get)
        server.route("GET", REPO + r"/collaborators/(?P<login>[^/]+)/permission", self._permission)

    def open(
        self,
        repo,
        number,
        *,
        sha,
        branch="feature",
        base="main",
        fork=None,
        author="author-a",
        files=("train.py",),
    ):
        now = stamp(self.server.clock())
        row = {
            "number": number,
            "state": "open",
            "draft": False,
            "user": user(author),
            "head": {"ref": branch, "sha": sha, "repo": repository(fork or repo)},
            "base": {"ref": base, "sha": "b" * 40, "repo": repository(repo)},
            "created_at": now,
            "closed_at": None,
            "merged_at": None,
        }
        with self.server.lock:
            self.rows[repo.lower(), number] = row
            self._set_files(row, files)
            return self._announce(row, "opened")

    def push(self, pull, sha, files=None):
        with self.server.lock:
            pull["head"]["sha"] = sha
            if files is not None:
                self._set_files(pull, files)
            self._announce(pull, "synchronize")

    def close(self, pull, merged=False):
        with self.server.lock:
            now = stamp(self.server.clock())
            pull.update(state="closed", closed_at=now, merged_at=now if merged else None)
            self._announce(pull, "closed")

    def review(self, pull, login, state="APPROVED"):
        row = {"id": next(self._ids), "user": user(login), "state": state, "commit_id": pull["head"]["sha"]}
        row["submitted_at"] = None if state == "PENDING" else stamp(self.server.clock())
        with self.server.lock:
            self._reviews[_key(pull)].append(row)
            self._announce(pull, "submitted", "pull_request_review", review=row | {"state": state.lower()})
        return row

    def dismiss(self, pull, review):
        with self.server.lock:
            review["state"] = "DISMISSED"
            self._announce(pull, "dismissed", "pull_request_review", review=review | {"state": "dismissed"})

    def comment(self, pull, login, body):
        with self.server.lock:
            row = self.server.comment_store.add(*_key(pull), body, login)
            self._announce_comment(pull, "created", row)
            return row["id"]

    def edit_comment(self, pull, number, editor, body):
        with self.server.lock:
            row = self.server.comment_store.rows[number][2]
            changes = {"body": {"from": row["body"]}}
            row.update(body=body, updated_at=stamp(self.server.clock()))
            self.server.editors[row["node_id"]] = editor
            self._announce_comment(pull, "edited", row, changes=changes)

    def delete_comment(self, pull, number):
        with self.server.lock:
            self._announce_comment(pull, "deleted", self.server.comment_store.rows.pop(number)[2])

    def _set_files(self, pull, files):
        """A pair of names is a rename, and a third item its patch."""
        fields = ("previous_filename", "filename", "patch")
        rows = [{"filename": f} if isinstance(f, str) else dict(zip(fields, f, strict=False)) for f in files]
        self._files[_key(pull)], pull["changed_files"] = rows[:MAX_FILES], len(rows)

    def _announce(self, pull, action, event="pull_request", **fields):
        pull["updated_at"] = stamp(self.server.clock())
        self.server.announce(event, action, pull["base"]["repo"], pull_request=pull, **fields)
        return pull

    def _announce_comment(self, pull, action, comment, **fields):
        pull["updated_at"] = stamp(self.server.clock())
        issue = {"number": pull["number"], "pull_request": {}}
        self.server.announce(
            "issue_comment", action, pull["base"]["repo"], issue=issue, comment=comment, **fields
        )

    def _list(self, request, repo):
        state, head = request.query.get("state", "open"), request.query.get("head", "")
        rows = [
            {name: value for name, value in row.items() if name != "changed_files"}
            for (owner, _), row in self.rows.items()
            if owner == repo.lower()
            and state in ("all", row["state"])
            and (":" not in head or head == _label(row))
        ]
        order = request.query.get("sort", "created")
        descending = request.query.get("direction", "desc" if order == "created" else "asc") == "desc"
        return self.server.page(request, sorted(rows, key=lambda row: row[f"{order}_at"], reverse=descending))

    def _get(self, request, repo, pr, part):
        key = (repo.lower(), int(pr))
        if key not in self.rows:
            return problem(404, "Not Found")
        if part:
            return self.server.page(request, self._files[key] if part == "/files" else self._reviews[key])
        return Reply(200, self.rows[key])

    def _permission(self, request, repo, login):
        return Reply(200, {"permission": self.permissions.get(login, "read"), "user": user(login)})


class Reactions:
    def __init__(self, server):
        self.server = server
        self._rows = defaultdict(dict)
        comment = REPO + r"/issues/comments/(?P<number>\d+)"
        server.route("GET", REPO + "/issues/comments", self._list_comments)
        server.route("GET", comment + "(?P<reactions>/reactions)?", self._get)

    def add(self, comment_id, login, content):
        """It sends no webhook, and does not move the comment's time."""
        row = {"user": user(login), "content": content, "created_at": stamp(self.server.clock())}
        with self.server.lock:
            self._rows[comment_id].setdefault((login, content), row)

    def remove(self, comment_id, login, content):
        with self.server.lock:
            del self._rows[comment_id][login, content]

    def _summed(self, row):
        counts = Counter(content for _, content in self._rows[row["id"]])
        return row | {"reactions": {"total_count": counts.total(), "+1": 0, "-1": 0} | counts}

    def _list_comments(self, request, repo):
        since, rows = request.query.get("since", ""), self.server.comment_store.rows.values()
        recent = [row for owner, _, row in rows if owner == repo.lower() and row["updated_at"] >= since]
        return self.server.page(request, list(map(self._summed, recent)))

    def _get(self, request, repo, number, reactions):
        owner, _, row = self.server.comment_store.rows.get(int(number), (None, None, None))
        if owner != repo.lower():
            return problem(404, "Not Found")
        if reactions:
            listed = list(self._rows[row["id"]].values())
            return self.server.refusal("issues") or self.server.page(request, listed)
        return Reply(200, self._summed(row))


def _key(pull):
    return pull["base"]["repo"]["full_name"].lower(), pull["number"]


def _label(pull):
    return f"{pull['head']['repo']['full_name'].partition('/')[0]}:{pull['head']['ref']}"
