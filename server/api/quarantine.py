"""The routes that list, add and remove quarantine entries. A change is answered once it can be read."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Literal
from uuid import uuid4

from litestar.params import FromQuery, JSONBody
from msgspec import Meta, Struct
from msgspec.structs import replace

from firstfault.core.answers.quarantine import (
    ChangeAnswer,
    KnownErrorAnswer,
    QuarantineAnswer,
    QuarantineList,
)
from firstfault.core.errors import InputError, Refused
from firstfault.core.events.quarantine import QuarantineRequested
from firstfault.core.events.test_results import MAX_TEST_ID
from firstfault.core.identity import Repo
from firstfault.core.processing import Host
from firstfault.core.quarantine import Entry, KnownError
from firstfault.core.settings.root import Settings
from firstfault.core.times import lifetime, utc_time
from firstfault.server.api.covers import cover_routes
from firstfault.server.api.parameters import PermittedRepo, Text
from firstfault.server.api.routing import Routes, changing, reading
from firstfault.server.api.waiting import QUEUED, block_for
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.errors import HttpError
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.quarantine import Quarantine, key_of_entry

MAX_ERRORS = 60


class RemoveRequest(Struct, kw_only=True, forbid_unknown_fields=True):
    test: Annotated[str, Meta(min_length=1, max_length=MAX_TEST_ID)]
    reason: Annotated[str, Meta(max_length=500)] = ""


class AddRequest(RemoveRequest, kw_only=True):
    owner: Annotated[str, Meta(max_length=100)]
    expires_in: str
    all_errors: bool = False


def quarantine_routes(host: Host, access: Access, settings: Settings) -> Routes:
    entries = QuarantineEntries(host, settings)

    @reading(access, "/api/v1/quarantine")
    def list_quarantine(
        repo: PermittedRepo, test: Text = "", status: FromQuery[Literal["active", "all"]] = "active"
    ) -> QuarantineList:
        found = filter(None, [entries.of_test(repo, test)]) if test else entries.of_repo(repo)
        return QuarantineList([entry for entry in found if status in ("all", entry.status)])

    @changing(access, "/api/v1/quarantine/add")
    def add_to_quarantine(
        request: CallerRequest, repo: PermittedRepo, data: JSONBody[AddRequest]
    ) -> QuarantineAnswer:
        """For a test that has an entry, this sets its owner and expiry."""
        return entries.add(repo, data, request.user.name)

    @changing(access, "/api/v1/quarantine/remove")
    def remove_from_quarantine(
        request: CallerRequest, repo: PermittedRepo, data: JSONBody[RemoveRequest]
    ) -> QuarantineAnswer:
        return entries.remove(repo, data, request.user.name)

    return [list_quarantine, add_to_quarantine, remove_from_quarantine, *cover_routes(host, access)]


@dataclass(frozen=True)
class QuarantineEntries:
    """For the API and the pages alike. `add` and `remove` block, and their caller checks the permission.

    Calls that give the same `request` are one change.
    """

    host: Host
    settings: Settings

    def of_repo(self, repo: Repo) -> list[QuarantineAnswer]:
        quarantine = self._quarantine(repo)
        return [_answer(entry, quarantine) for entry in quarantine.entries(time.time())]

    def of_test(self, repo: Repo, test: str) -> QuarantineAnswer | None:
        quarantine = self._quarantine(repo)
        entry = quarantine.entry(key_of_test(test), time.time())
        return _answer(entry, quarantine) if entry else None

    def add(self, repo: Repo, asked: AddRequest, by: str, request: str = "") -> QuarantineAnswer:
        if not (owner := " ".join(asked.owner.split())):
            raise InputError("an entry needs an owner")
        quarantine, key, now = self._quarantine(repo), key_of_test(asked.test), time.time()
        expires_at = now + lifetime(asked.expires_in, "an entry")
        old, known = quarantine.active(key, now), quarantine.known_errors(key)
        kept = old.errors if old else ()
        # To extend an entry is no decision about what pull requests have printed since it was made.
        added = known if asked.all_errors else () if kept else _best_known(known)
        if not (errors := tuple(dict.fromkeys([*kept, *added]))[-MAX_ERRORS:]):
            raise HttpError(404, _unknown(asked.test, quarantine))
        entry = Entry(test=asked.test, source="person", owner=owner, expires_at=expires_at, errors=errors)
        return self._apply(quarantine, entry, by, asked.reason, request)

    def remove(self, repo: Repo, asked: RemoveRequest, by: str, request: str = "") -> QuarantineAnswer:
        quarantine, now = self._quarantine(repo), time.time()
        old = quarantine.active(key_of_test(asked.test), now) or quarantine.active(asked.test, now)
        if old is None:
            if done := _after(request, quarantine, key_of_test(asked.test)):
                return done
            raise HttpError(404, f"{asked.test!r} is not in the quarantine of {repo.name}")
        if old.source == "settings":
            raise Refused(f"{asked.test!r} is under [[blame.known_flakes]] in the settings; remove it there")
        return self._apply(quarantine, replace(old, status="removed", history=()), by, asked.reason, request)

    def _quarantine(self, repo: Repo) -> Quarantine:
        return Quarantine(repo, self.settings.blame.known_flakes, self.host.tables)

    def _apply(
        self, quarantine: Quarantine, wanted: Entry, by: str, reason: str, request: str
    ) -> QuarantineAnswer:
        request = request or uuid4().hex
        event = QuarantineRequested(
            at=time.time(), repo=quarantine.repo, request=request, entry=wanted, by=by, reason=reason
        )
        self.host.publish([event])
        return block_for(lambda: _after(request, quarantine, key_of_entry(wanted)), QUEUED.format("list"))


def _after(request: str, quarantine: Quarantine, key: str) -> QuarantineAnswer | None:
    """The entry, once the request has been applied to it."""
    entry = quarantine.entry(key, time.time())
    is_applied = entry and any(change.id == request for change in entry.history)
    return _answer(entry, quarantine) if entry and is_applied else None


def _best_known(errors: tuple[KnownError, ...]) -> list[KnownError]:
    """Its flakes; without any, how it failed on the default branch; without those, how it failed at all."""
    return [e for e in errors if e.flaked] or [e for e in errors if e.on_base] or list(errors)


def _unknown(test: str, quarantine: Quarantine) -> str:
    tests = quarantine.known_tests()
    near = [known for known in tests if test in known][:3] or get_close_matches(test, tests, 3)
    return (
        f"an entry covers known errors, and {test!r} has shown none in {quarantine.repo.name} for 30 days, "
        "apart from pull requests that change it"
    ) + (f"; did you mean {' or '.join(map(repr, near))}?" if near else "")


def _answer(entry: Entry, quarantine: Quarantine) -> QuarantineAnswer:
    covered = {error.error for error in entry.errors}
    others = (error for error in quarantine.known_errors(key_of_entry(entry)) if error.error not in covered)
    return QuarantineAnswer(
        test=entry.test or None,
        signature=entry.signature or None,
        status=entry.status,
        source=entry.source,
        owner=entry.owner,
        expires_at=utc_time(entry.expires_at),
        url=entry.url or None,
        errors=_errors(entry.errors),
        other_errors=_errors(others),
        history=[
            ChangeAnswer(utc_time(c.at), c.status, c.by, c.reason, c.owner, utc_time(c.expires_at))
            for c in entry.history
        ],
    )


def _errors(errors: Iterable[KnownError]) -> list[KnownErrorAnswer]:
    """Each error once, by its best evidence."""
    best = {e.error: e for e in sorted(errors, key=lambda e: (e.flaked, e.on_base, e.at))}
    return [
        KnownErrorAnswer(e.text, e.flaked, e.on_base, e.pr, e.url or None, utc_time(e.at))
        for e in best.values()
    ]
