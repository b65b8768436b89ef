"""Who is in the teams that a gate names. They are asked with each reading of a pull request."""

import logging
from collections.abc import Iterable

from firstfault.core.errors import Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.transport.github.client import GitHubClient, User

_MAX_PAGES = 10  # the gate keeps the logins in its state

log = logging.getLogger(__name__)


def team_members(client: GitHubClient, repo: Repo, team: str) -> tuple[str, ...]:
    """GitHub lists those of its child teams too, and nobody who is only invited."""
    organisation, slug = team.removeprefix("@").split("/")
    users = client.items(repo, f"/orgs/{organisation}/teams/{slug}/members", User, max_pages=_MAX_PAGES)
    return tuple(user.login.lower() for user in users)


def read_teams(
    client: GitHubClient, repo: Repo, teams: Iterable[str]
) -> tuple[dict[str, tuple[str, ...]], Unavailable | None]:
    """Return the members of those that could be read, and any failure that is worth another try."""
    members, failure = {}, None
    for team in teams:
        try:
            members[team] = team_members(client, repo, team)
        except Refused as error:
            log.warning("nobody counts as a member of %s, which needs Members: read: %s", team, error)
        except Unavailable as error:
            failure = error
    return members, failure
