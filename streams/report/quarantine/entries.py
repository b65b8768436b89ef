"""The processor that keeps one test's entry and its history, and lets it expire."""

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.events.quarantine import QuarantineChanged, QuarantineRequested
from firstfault.core.events.system import Tick
from firstfault.core.global_tables import TableUpdate
from firstfault.core.identity import Repo, short_hash
from firstfault.core.messages import Origin
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.quarantine import ENTRIES, Entry, EntryChange
from firstfault.core.times import DAY
from firstfault.streams.history.quarantine import key_of_entry, row_key

KEEP_ENDED = 90 * DAY
MAX_HISTORY = 50
PIPELINE = "firstfault"  # as the author of a change


class StoredEntry(Struct):
    repo: Repo
    entry: Entry
    version: int = 0


class Entries(Processor[StoredEntry, QuarantineRequested]):
    name = "quarantine-entry"
    emits = (TableUpdate, QuarantineChanged)

    def keys(self, message: QuarantineRequested) -> list[str]:
        return [row_key(message.repo, key_of_entry(message.entry))]

    def handle(
        self, state: StoredEntry | None, message: QuarantineRequested, context: Context
    ) -> Outcome[StoredEntry]:
        if not _applies(message, state.entry if state else None):
            return Outcome(state, deadline=_deadline(state.entry) if state else None)
        state = state or StoredEntry(message.repo, message.entry)
        wanted = _with_change(
            message.entry, state.entry, message.request, context.now, message.by, message.reason
        )
        return _changed(state, wanted, message.origin, context)

    def on_deadline(self, state: StoredEntry, tick: Tick, context: Context) -> Outcome[StoredEntry]:
        old = state.entry
        if old.status != "active":
            version = context.version(state.version)
            return Outcome(None, [ENTRIES.update(context.key, None, version=version, at=context.now)])
        change = short_hash(context.key, old.expires_at)
        expired = _with_change(replace(old, status="expired"), old, change, old.expires_at, PIPELINE)
        return _changed(state, expired, "live", context)


def _applies(request: QuarantineRequested, old: Entry | None) -> bool:
    if old and any(change.id == request.request for change in old.history):
        return False
    if old is None or old.status != "active":
        return request.entry.status == "active"
    # Only a person overrules what came from elsewhere.
    return request.entry.source in ("person", old.source)


def _with_change(new: Entry, old: Entry, change_id: str, at: float, by: str, reason: str = "") -> Entry:
    change = EntryChange(
        id=change_id,
        at=at,
        status=new.status,
        by=by,
        reason=reason,
        owner=new.owner,
        expires_at=new.expires_at,
    )
    return replace(new, history=(*old.history, change)[-MAX_HISTORY:])


def _changed(state: StoredEntry, entry: Entry, origin: Origin, context: Context) -> Outcome[StoredEntry]:
    state.entry, state.version = entry, context.version(state.version)
    emit = [
        ENTRIES.update(context.key, entry, version=state.version, at=context.now),
        QuarantineChanged(at=context.now, origin=origin, repo=state.repo, entry=entry),
    ]
    return Outcome(state, emit, _deadline(entry))


def _deadline(entry: Entry) -> float:
    return entry.expires_at if entry.status == "active" else entry.history[-1].at + KEEP_ENDED
