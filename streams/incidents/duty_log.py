"""The duty log: for each day, who was on duty, what went wrong, and how it ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise

from firstfault.core.findings import Language, Words
from firstfault.core.identity import Repo
from firstfault.core.incidents import CLOSED, Happening, HistoryEntry, Incident
from firstfault.core.rotations import next_handover, on_duty
from firstfault.core.settings.oncall import RotationSettings
from firstfault.streams.incidents.wording import LABELS, PASSED_AGAIN, STATUSES, age, some
from firstfault.streams.report.comment import markdown as md

_TITLE = Words("Duty log of {}", "{} 值班日志")
_ROTATION = Words("Rotation: {}. Time zone: {}.", "轮值：{}。时区：{}。")
_NO_ROTATION = Words("No rotation. Time zone: UTC.", "无轮值。时区：UTC。")
_ON_DUTY = Words("On duty: {}", "值班人：{}")
_FROM = Words("{} from {}", "{}（{} 起）")
_NOBODY = Words("nobody", "无")
_NONE = Words("None.", "无。")
_CE, _CI = Words("CE problems", "CE 问题"), Words("CI problems", "CI 问题")
_CARRIED = Words("Carried over", "遗留问题")
_OPEN_FOR = Words("open for {}", "已持续 {}")
_OWNER = Words("(owner: {})", "（负责人：{}）")
_UNTIL = Words("until {}", "期限 {}")
_FIX = Words("fix", "修复")
HAPPENINGS: dict[Happening, Words] = {
    "open": Words("opened", "发现"),
    "spread": Words("spread to more jobs", "波及更多任务"),
    "page": Words("paged", "已通知"),
    "page_failed": Words("could not page", "未能通知"),
    "ack": Words("acknowledged", "认领"),
    "take": Words("took over", "接手"),
    "note": Words("noted", "备注"),
    "mitigate": Words("mitigated", "临时处理"),
    "reassign": Words("reassigned to", "转交给"),
    "expire": Words("its mitigation expired", "临时处理已到期"),
    "bisect": Words("asked for a bisection", "发起二分查找"),
    "bisected": Words("ended the bisection", "二分查找结束"),
    "resolve": Words("resolved", "解决"),
    "reopen": Words("reopened", "重新打开"),
    "withdraw": Words("withdrawn", "撤回"),
}


@dataclass(frozen=True)
class DutyLog:
    repo: Repo
    incidents: Sequence[Incident]
    rotation: RotationSettings | None
    language: Language
    now: float

    def markdown(self, first: date, last: date) -> str:
        days = (last - timedelta(days=back) for back in range((last - first).days + 1))
        title = "# " + self._say(_TITLE, md.text(self.repo.name))
        return (
            "\n\n".join([title, self._scope(), *(block for day in days for block in self._day(day))]) + "\n"
        )

    def _scope(self) -> str:
        if not self.rotation:
            return self._say(_NO_ROTATION)
        return self._say(_ROTATION, md.text(self.rotation.name), self.rotation.timezone)

    def _day(self, day: date) -> Iterator[str]:
        start, end = (
            datetime.combine(day + timedelta(days=n), time(), zone_of(self.rotation)).timestamp()
            for n in (0, 1)
        )
        yield f"## {day.isoformat()}"
        if self.rotation:
            yield self._say(_ON_DUTY, ", ".join(self._shifts(self.rotation, start, end)))
        known = sorted((one for one in self.incidents if one.opened_at < end), key=lambda one: one.opened_at)
        for heading, is_evaluation in ((_CE, True), (_CI, False)):
            yield f"### {self._say(heading)}"
            items = [
                self._item(incident, entries)
                for incident in known
                if _is_evaluation(incident) == is_evaluation
                and (entries := [entry for entry in incident.history if start <= entry.at < end])
            ]
            yield "\n".join(items) or self._say(_NONE)
        if carried := [line for incident in known if (line := self._carried(incident, min(end, self.now)))]:
            yield f"### {self._say(_CARRIED)}"
            yield "\n".join(carried)

    def _shifts(self, rotation: RotationSettings, start: float, end: float) -> Iterator[str]:
        person, at = on_duty(rotation, start), start
        yield md.text(person or self._say(_NOBODY))
        while (at := next_handover(rotation, at)) < end:
            if (following := on_duty(rotation, at)) != person:
                person = following
                yield self._say(_FROM, md.text(person or self._say(_NOBODY)), self._clock(at, "%H:%M"))

    def _item(self, incident: Incident, entries: Sequence[HistoryEntry]) -> str:
        problem = incident.problem
        facts = {
            "jobs": some([md.code(job) for job in problem.jobs]),
            "prs": some([f"#{pr}" for pr in problem.prs]),
            "last_good": md.code(problem.last_good[:12]),
            "first_bad": md.code(problem.first_bad[:12]),
            "suspects": some([f"#{one.pr} ({md.text(one.author)})" for one in problem.suspects]),
            "log": ", ".join(md.link(str(number), url) for number, url in enumerate(problem.urls, 1)),
        }
        if any(_is_a_return(*pair) and pair[1].at > entries[-1].at for pair in pairwise(incident.history)):
            facts |= {"last_good": "", "first_bad": "", "suspects": ""}  # they are a later spell's
        lines = [f"{self._say(LABELS[label])}: {value}" for label, value in facts.items() if value]
        return "\n  - ".join([self._name(incident), *lines, *map(self._entry, entries)])

    def _entry(self, entry: HistoryEntry) -> str:
        person = self._say(_OWNER, entry.person) if entry.action == "mitigate" else entry.person
        what = [self._clock(entry.at, "%H:%M"), entry.by, self._say(HAPPENINGS[entry.action]), person]
        if entry.until:
            what.append(self._say(_UNTIL, self._clock(entry.until, "%Y-%m-%d %H:%M")))
        text = entry.text or (self._say(PASSED_AGAIN) if entry.action == "resolve" else "")
        line = md.text(": ".join(filter(None, (" ".join(filter(None, what)), text))))
        return f"{line} ({md.link(self._say(_FIX), entry.fix)})" if entry.fix else line

    def _carried(self, incident: Incident, end: float) -> str | None:
        """As it stood when the day ended."""
        entries = [entry for entry in incident.history if entry.at <= end]
        status = entries[-1].status if entries else "open"
        if status in CLOSED:
            return None
        since, owner = incident.opened_at, ""
        for before, entry in pairwise(entries):
            if entry.action in ("ack", "take", "mitigate", "reassign"):
                owner = entry.person or entry.by
            elif _is_a_return(before, entry):
                since, owner = entry.at, ""
        summary = filter(None, [self._say(STATUSES[status]), self._say(_OPEN_FOR, age(end - since)), owner])
        return f"{self._name(incident)} ({md.text(', '.join(summary))})"

    def _name(self, incident: Incident) -> str:
        return f"- {md.code(incident.id)} {md.prose(incident.problem.title.say(self.language))}"

    def _clock(self, at: float, layout: str) -> str:
        return datetime.fromtimestamp(at, zone_of(self.rotation)).strftime(layout)

    def _say(self, words: Words, *values: str) -> str:
        return words.say(self.language).format(*values)


def zone_of(rotation: RotationSettings | None) -> tzinfo:
    return rotation.zone if rotation else UTC


def _is_a_return(before: HistoryEntry, entry: HistoryEntry) -> bool:
    return before.status in CLOSED and entry.status not in CLOSED


def _is_evaluation(incident: Incident) -> bool:
    """CE, or continuous evaluation, is what runs on a schedule and what measures models."""
    return incident.problem.scheduled or incident.problem.category in ("loss_diff", "loss_nan")
