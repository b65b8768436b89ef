"""The local GitHub's teams."""

from tests.support.github_routes import user
from tests.support.github_server import problem


class Teams:
    def __init__(self, server):
        self.server = server
        self.members = {}  # by org/slug: logins, and child teams
        server.route("GET", r"/orgs/(?P<org>[\w.-]+)/teams/(?P<slug>[\w.-]+)/members", self._list)

    def _logins(self, team):
        return [
            login for name in self.members[team] for login in (self._logins(name) if "/" in name else [name])
        ]

    def _list(self, request, org, slug):
        if (team := f"{org}/{slug}".lower()) not in self.members:
            return problem(404, "Not Found")
        return self.server.refusal("members") or self.server.page(
            request, list(map(user, self._logins(team)))
        )
