"""Reviews and commands, kept so that the order and number of deliveries do not matter."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from firstfault.core.bounds import trimmed
from firstfault.core.events.pull_requests import PullRequestCommented, PullRequestReviewed, ReviewState
from firstfault.core.identity import short_hash
from firstfault.core.settings.gate import GateSettings
from firstfault.streams.report.commands.parser import AcceptCommand, OverrideCommand, parse_command

C = TypeVar("C", AcceptCommand, OverrideCommand)

REVIEWS_PER_PERSON = 4
# Where a gate names teams, everybody's word is kept, since who is a member may be learned later.
MAX_OUTSIDERS = 50
MAX_COMMENTS = 100
MAX_COMMENTS_BYTES = 24 * 1024


class Review(Struct, frozen=True, array_like=True):
    at: float
    id: str
    state: ReviewState
    sha: str
    given_at: float  # no later than we heard of it, whatever the host's clock says


class GateComment(Struct, frozen=True, array_like=True):
    """What a comment's newest text asks of the gate."""

    at: float
    author: str
    commands: tuple[str, ...]
    given_at: float


class People(Struct, omit_defaults=True):
    reviews: dict[str, list[Review]] = {}  # by login in lower case, oldest first
    comments: dict[str, GateComment] = field(default_factory=dict, name="remarks")
    teams: dict[str, tuple[str, ...]] = {}  # as in `TeamsRead`
    teams_at: float = 0.0

    def logins(self, members: Iterable[str]) -> list[str]:
        """With each team's people in its place."""
        named = (self.teams.get(one.lower(), ()) if one.startswith("@") else (one,) for one in members)
        return list(dict.fromkeys(login for logins in named for login in logins))

    def approval(self, login: str, until: float) -> Review | None:
        """A person's last review decides. A dismissal does not bring back an earlier one."""
        reviews = [review for review in self.reviews.get(login.lower(), ()) if review.at <= until]
        return reviews[-1] if reviews and reviews[-1].state == "approved" else None

    def commands(self, kind: type[C], until: float) -> Iterator[tuple[GateComment, C]]:
        for comment in sorted(self.comments.values(), key=lambda one: (one.at, one.author)):
            for command in map(parse_command, comment.commands if comment.at <= until else ()):
                if isinstance(command, kind):
                    yield comment, command


def apply_review(people: People, event: PullRequestReviewed, policy: GateSettings, now: float) -> None:
    login, members = event.reviewer.lower(), set(people.logins(_members(policy)))
    if event.state == "commented" or not (login in members or policy.teams):
        return
    reviews = {review.id: review for review in people.reviews.get(login, ())}
    review = Review(event.at, event.id, event.state, event.sha, min(event.at, now))
    if known := reviews.get(event.id):
        dismissed = "dismissed" in (known.state, review.state)
        review = replace(known, at=min(known.at, review.at), state="dismissed" if dismissed else known.state)
    reviews[event.id] = review
    # Hosts give whole seconds, and rising ids.
    ordered = sorted(reviews.values(), key=lambda review: (review.at, len(review.id), review.id))
    people.reviews[login] = ordered[-REVIEWS_PER_PERSON:]
    for outsider in [one for one in people.reviews if one not in members][:-MAX_OUTSIDERS]:
        del people.reviews[outsider]


def apply_comment(people: People, event: PullRequestCommented, policy: GateSettings, now: float) -> None:
    key, author = short_hash(event.id), event.author.lower()
    named = {*people.logins(_members(policy)), *map(str.lower, policy.admins)}
    entitled = author in named or bool(policy.teams)
    own = (
        text for text in event.commands if isinstance(parse_command(text), AcceptCommand | OverrideCommand)
    )
    event, comments = replace(event, commands=tuple(own) if entitled else ()), people.comments
    if (known := comments.get(key)) and not event.replaces(known.at, known.commands):
        return
    comments[key] = GateComment(event.at, author if entitled else "", event.commands, min(event.at, now))

    def counts(comment: GateComment) -> bool:
        return bool(comment.commands) and comment.author in named

    while len(comments) > MAX_COMMENTS:
        del comments[min(comments, key=lambda key: (counts(comments[key]), comments[key].at))]
    people.comments = trimmed(
        comments, MAX_COMMENTS_BYTES, worth=lambda one: (not one.commands, counts(one), one.at)
    )


def is_named_in(policy: GateSettings, login: str) -> bool:
    return login.lower() in _members(policy) or login.lower() in map(str.lower, policy.admins)


def _members(policy: GateSettings) -> set[str]:
    return {member.lower() for group in policy.groups for member in group.members}
