"""Telling a person about an incident, and how each try went."""

from typing import Literal

from msgspec import Struct

from firstfault.core.identity import Repo, join_key, short_hash
from firstfault.core.messages import RepoEvent

Severity = Literal["critical", "error", "warning", "info"]
# A notice, such as a handover or a digest, is said once and has no life cycle.
Action = Literal["trigger", "acknowledge", "resolve", "notice"]

ALERT_DIGITS = 10


class PageLink(Struct, frozen=True):
    label: str
    url: str


class Page(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="Page"):
    """What one person should know of one incident, through one channel. All of its text is plain text.

    Each person has their own destination, and so their own alert in PagerDuty or Alertmanager: joining
    an alert that is already open would wake nobody. Whoever triggers a page therefore acknowledges and
    resolves it on the same channel, for the same person, with a higher version. That also replaces a
    trigger that is still being retried. Chat and e-mail send a message for every change of content.
    """

    repo: Repo
    incident: str  # for a notice, a key that no other notice to this person has
    channel: str
    person: str
    action: Action
    severity: Severity
    title: str
    text: str = ""
    evidence: tuple[str, ...] = ()  # lines of log
    links: tuple[PageLink, ...] = ()
    step: int = 0  # of the escalation. It makes a second call to one person differ from the first

    @property
    def destination(self) -> str:
        return _destination(self)


class PageAttempted(RepoEvent, frozen=True, kw_only=True, tag="PageAttempted"):
    """One try to deliver a page. After "retry" the outbox goes on trying; the other outcomes are final."""

    incident: str
    channel: str
    person: str
    action: Action
    outcome: Literal["delivered", "retry", "refused", "withheld"]
    step: int = 0  # the page's
    detail: str = ""


def alert_of(page: Page | PageAttempted, digits: int = ALERT_DIGITS) -> str:
    """A name for one person's alert. A shorter one is the start of a longer one."""
    return short_hash(_destination(page), length=digits)


def _destination(page: Page | PageAttempted) -> str:
    return f"page/{page.repo.key}/{join_key(page.incident, page.channel, page.person)}"
