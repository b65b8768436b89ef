"""The processor that adds and ends the entries that no person asks for: proven flakes, and declared ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from firstfault.core.code_owners import owners_of_test
from firstfault.core.events.blame import is_blamed
from firstfault.core.events.quarantine import QuarantineChanged, QuarantineRequested
from firstfault.core.events.verdicts import Verdict
from firstfault.core.identity import short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.quarantine import Entry
from firstfault.core.settings.root import Settings
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.job_results import MEMORY, bare_result_of
from firstfault.streams.history.quarantine import Quarantine, declared_entries, key_of_entry
from firstfault.streams.report.quarantine.entries import PIPELINE
from firstfault.streams.report.quarantine.known_errors import KEPT, Flaked

News = Flaked | Verdict | QuarantineChanged
Request = tuple[Entry, str]  # with its reason


class Recovery(Struct):
    """How a test that entered by itself has done on the default branch since."""

    entry: Entry
    jobs: list[str]  # the history keys of those in which it has flaked
    failed_at: float
    passes: list[str] = []  # runs that began after that


class Admitted(Struct, omit_defaults=True):
    automatic: dict[str, Recovery] = {}
    declared: dict[str, Entry] = {}


@dataclass(frozen=True)
class Admissions(Processor[Admitted, News]):
    settings: Settings
    name = "quarantine-admission"
    emits = (QuarantineRequested,)

    def keys(self, message: News) -> list[str]:
        if isinstance(message, Verdict):
            is_news = message.settled and message.job.run.pr is None and not is_blamed(message)
            return [message.repo.key] if is_news else []
        return [message.repo.key]

    def handle(self, state: Admitted | None, message: News, context: Context) -> Outcome[Admitted]:
        state, now = state or Admitted(), context.now
        requests: list[Request] = []
        if isinstance(message, Flaked):
            requests += self._admit(state, message, context)
        elif isinstance(message, Verdict):
            requests += [*self._release(state, message, context), *self._declare(state, message, now)]
        elif message.entry.source != "automatic" or message.entry.status != "active":
            state.automatic.pop(key_of_entry(message.entry), None)
        emit = [
            QuarantineRequested(
                at=now,
                origin=message.origin,
                repo=message.repo,
                request=short_hash(entry.status, entry.expires_at, now),
                entry=entry,
                by=PIPELINE,
                reason=reason,
            )
            for entry, reason in requests
        ]
        entries = [*(one.entry for one in state.automatic.values()), *state.declared.values()]
        last = max((entry.expires_at for entry in entries), default=now)
        return Outcome(state if entries else None, emit, last + MEMORY)

    def _admit(self, state: Admitted, news: Flaked, context: Context) -> Iterator[Request]:
        rules, key, now = self.settings.quarantine, key_of_test(news.test), context.now
        jobs = [proof.history_key for proof in news.proofs]
        if recovery := state.automatic.get(key):
            recovery.jobs = list(dict.fromkeys([*jobs, *recovery.jobs]))[:KEPT]
            return
        old = Quarantine(news.repo, self.settings.blame.known_flakes, context.tables).entry(key, now)
        # To come straight back would undo a person's removal, and make an expiry mean nothing.
        if not rules.automatic or (old and old.status != "recovered"):
            return
        proofs = tuple(proof for proof in news.proofs if not old or proof.at > old.history[-1].at)
        state.automatic = {key: one for key, one in state.automatic.items() if one.entry.holds(now)}
        if len(proofs) >= rules.flakes_to_enter and len(state.automatic) < rules.max_tests:
            owner = next(iter(owners_of_test(context.tables, news.repo, news.test)), rules.owner)
            entry = Entry(
                test=news.test,
                source="automatic",
                owner=owner.removeprefix("@"),
                expires_at=now + rules.expires_in,
            )
            state.automatic[key] = Recovery(entry, list(dict.fromkeys(jobs)), proofs[-1].at)
            yield replace(entry, errors=proofs), f"it flaked in {len(proofs)} job(s) on the default branch"

    def _release(self, state: Admitted, verdict: Verdict, context: Context) -> Iterator[Request]:
        if not state.automatic:
            return
        job = bare_result_of(verdict, self.settings.precision, context.tables)
        failing = set(map(key_of_test, (*verdict.failed_tests, *verdict.retried_tests)))
        run = short_hash(job.run, length=6)
        for key, recovery in list(state.automatic.items()) if job.on_base else ():
            if job.started_at <= recovery.failed_at:
                continue
            if key in failing:
                recovery.failed_at, recovery.passes = job.started_at, []
            elif job.passed and job.attempt == 1 and job.history_key in recovery.jobs:
                recovery.passes = list(dict.fromkeys([*recovery.passes, run]))
            if (passes := len(recovery.passes)) >= self.settings.quarantine.passes_to_leave:
                del state.automatic[key]
                reason = f"it passed {passes} run(s) in a row on the default branch"
                yield replace(recovery.entry, status="recovered"), reason

    def _declare(self, state: Admitted, verdict: Verdict, now: float) -> Iterator[Request]:
        """The settings hold without this. It gives their entries a history, and tells their owners."""
        declared = declared_entries(self.settings.blame.known_flakes, verdict.repo)
        old, state.declared = state.declared, {key: e for key, e in declared.items() if e.holds(now)}
        for key, entry in state.declared.items():
            if old.get(key) != entry:
                yield entry, "declared in the settings"
        for key, entry in old.items():
            if key not in state.declared and entry.holds(now):
                yield replace(entry, status="removed"), "no longer in the settings"
