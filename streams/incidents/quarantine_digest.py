"""The processor that tells an owner, at the digest's hour, of tests that entered or left the quarantine."""

from dataclasses import dataclass

from msgspec import Struct

from firstfault.core.branches import default_branch
from firstfault.core.events.quarantine import QuarantineChanged
from firstfault.core.events.system import Tick
from firstfault.core.findings import Words
from firstfault.core.identity import Repo, join_key, short_hash
from firstfault.core.processing import Context, Outcome, Processor
from firstfault.core.quarantine import Status
from firstfault.core.rotations import next_digest
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import shorten
from firstfault.core.times import utc_time
from firstfault.streams.incidents.escalation import Content, Directory, Escalate, RouteSubject

MAX_LINES = 50

_TITLE = Words(
    "Digest of the quarantine in {repo}, for {owner}: {n}", "{repo} 的隔离测试汇总（负责人 {owner}）：{n} 项"
)
_LINES: dict[Status, Words] = {
    "active": Words("{test} is quarantined until {day}", "{test} 已隔离，有效期至 {day}"),
    "expired": Words("{test} has expired, and fails jobs again", "{test} 的隔离已到期，失败将再次阻塞任务"),
    "recovered": Words("{test} has recovered, and has left", "{test} 已恢复稳定，隔离已解除"),
    "removed": Words("{test} was removed by {by}", "{test} 已由 {by} 解除隔离"),
}


class OwnersNews(Struct):
    repo: Repo
    owner: str
    subject: RouteSubject
    due: float
    lines: dict[str, str] = {}  # by the id of the change
    unlisted: int = 0


@dataclass(frozen=True)
class QuarantineDigests(Processor[OwnersNews, QuarantineChanged]):
    settings: Settings
    directory: Directory
    name = "quarantine-digest"
    emits = (Escalate,)

    def keys(self, message: QuarantineChanged) -> list[str]:
        return [f"{message.repo.key}/{join_key(message.entry.owner)}"] if message.origin == "live" else []

    def handle(
        self, state: OwnersNews | None, message: QuarantineChanged, context: Context
    ) -> Outcome[OwnersNews]:
        entry, change = message.entry, message.entry.history[-1]
        if state is None:
            branch = default_branch(message.repo, self.settings.precision, context.tables)
            subject = RouteSubject("", branch, "quarantine")
            if not (found := self.directory.find(message.repo, subject)):
                return Outcome(None)
            due = next_digest(found[1], self.settings.incidents.digest_at, context.now)
            state = OwnersNews(message.repo, entry.owner, subject, due)
        blanks = {"test": shorten(entry.name, 200), "day": utc_time(entry.expires_at)[:10], "by": change.by}
        if len(state.lines) < MAX_LINES:
            state.lines[f"{change.id}/{short_hash(entry.name)}"] = self._say(_LINES[entry.status], blanks)
        else:
            state.unlisted += 1
        return Outcome(state, deadline=state.due)

    def on_deadline(self, state: OwnersNews, tick: Tick, context: Context) -> Outcome[OwnersNews]:
        count = str(len(state.lines) + state.unlisted)
        title = self._say(_TITLE, {"repo": state.repo.name, "owner": state.owner, "n": count})
        notice = Escalate(
            repo=state.repo,
            id=f"digest-{short_hash(context.key, state.due, length=8)}",
            action="notice",
            subject=state.subject,
            content=Content(title, "\n".join([*state.lines.values(), *(["…"] if state.unlisted else [])])),
            owner=state.owner,
        )
        return Outcome(None, [notice])

    def _say(self, words: Words, blanks: dict[str, str]) -> str:
        return words.say(self.settings.report.languages[0]).format(**blanks)
