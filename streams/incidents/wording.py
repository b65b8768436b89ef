"""The words of pages, digests and handovers. All of it is plain text."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from msgspec import Struct, field

from firstfault.core.events.pages import Action, PageLink
from firstfault.core.findings import Words
from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.incidents import CLOSED, UNATTENDED, Conclusion, Incident, Status
from firstfault.core.links import incident_path, page_path
from firstfault.core.settings.root import Settings
from firstfault.core.text.decoding import shorten
from firstfault.streams.incidents.escalation import Content, Escalate, RouteSubject
from firstfault.streams.incidents.runbooks import runbook

STATUSES: dict[Status, Words] = {
    "open": Words("open", "待处理"),
    "acknowledged": Words("acknowledged", "跟进中"),
    "mitigated": Words("mitigated", "已临时处理"),
    "resolved": Words("resolved", "已解决"),
    "reopened": Words("reopened", "已重新打开"),
    "withdrawn": Words("withdrawn", "已撤回"),
}
PASSED_AGAIN = Words("It went back to normal; nobody recorded why.", "已自行恢复，未记录原因。")

_HEADINGS = {
    "storm": Words("Many incidents at once in {}: {}", "{} 同时出现 {} 个问题"),
    "handover": Words("You are on duty. Still open in {}: {}", "现在由你值班，{} 尚有 {} 个问题未解决"),
    "digest": Words("Digest of what paged nobody in {}: {}", "{} 的日间汇总：{} 个未告警的问题"),
}
LABELS = {
    "jobs": Words("Jobs", "涉及任务"),
    "prs": Words("Pull requests hit", "受影响的 PR"),
    "last_good": Words("Last good commit", "最后正常的提交"),
    "first_bad": Words("First bad commit", "首个异常的提交"),
    "suspects": Words("Suspects", "可疑 PR"),
    "versions": Words("Also changed", "其他变化"),
    "owner": Words("Owner", "负责人"),
    "conclusion": Words("Conclusion", "结论"),
    "earlier": Words("Earlier", "以往结论"),
    "runbook": Words("Runbook", "处理手册"),
    "ack": Words("To take it", "认领"),
    "log": Words("Log", "日志"),
    "incident": Words("Incident", "问题详情"),
    "incidents": Words("Incidents", "问题列表"),
}
_MAX_LISTING = 19_000  # characters, which is what a page can hold


class Brief(Struct, kw_only=True, array_like=True):
    id: str
    title: str
    subject: RouteSubject
    status: Status
    opened_at: float
    owner: str
    escalations: int = field(name="calls")
    storm: str  # that it was paged as a part of
    unmentioned: bool  # the next digest should list it

    def request(self, repo: Repo, action: Action, content: Content) -> Escalate:
        return Escalate(
            repo=repo,
            id=self.id,
            action=action,
            number=self.escalations,
            subject=self.subject,
            content=content,
            owner=self.owner,
        )


class PageWriter:
    def __init__(self, settings: Settings) -> None:
        self.language = settings.report.languages[0]
        self._runbook_url = settings.incidents.runbook_url
        self._origin = settings.server.origin  # of the built-in web pages, or empty

    def title(self, incident: Incident) -> str:
        return shorten(incident.problem.title.say(self.language).replace("`", ""), 160)

    def page(self, incident: Incident) -> Content:
        problem = incident.problem
        links = [PageLink(LABELS["log"].say(self.language), url) for url in problem.urls]
        if url := self.runbook_link(problem.category):
            links.insert(1, PageLink(LABELS["runbook"].say(self.language), url))
        links[:0] = self._link("incident", incident_path(incident.repo, incident.id))
        text = "\n".join(self._facts(incident))
        return Content(f"{incident.repo.name}: {self.title(incident)}", text, problem.evidence, tuple(links))

    def _facts(self, incident: Incident) -> Iterator[str]:
        problem, closed = incident.problem, incident.status in CLOSED
        rows = [
            ("conclusion", self._conclusion(incident.conclusion) if incident.conclusion else ""),
            ("owner", incident.owner),
            ("jobs", some(problem.jobs)),
            ("prs", some([f"#{pr}" for pr in problem.prs])),
            ("last_good", problem.last_good[:12]),
            ("first_bad", problem.first_bad[:12]),
            ("suspects", some([f"#{suspect.pr} ({suspect.author})" for suspect in problem.suspects])),
            ("versions", problem.version_changes),
            *(("earlier", self._conclusion(conclusion)) for conclusion in incident.earlier),
            ("runbook", "" if closed else runbook(problem.category).say(self.language)),
            ("ack", _ack_command(incident.repo, incident.id) if incident.status in UNATTENDED else ""),
        ]
        return (f"{LABELS[label].say(self.language)}: {value}" for label, value in rows if value)

    def listing(self, kind: str, repo: Repo, briefs: Sequence[Brief], now: float) -> Content:
        """Titles are cut so that every incident has its line."""
        lines = [
            shorten(
                f"{brief.id} [{', '.join(filter(None, self._summary(brief, now)))}] {brief.title}",
                _MAX_LISTING // len(briefs) - 1,
            )
            for brief in sorted(briefs, key=lambda brief: (not brief.escalations, brief.opened_at))
        ]
        if kind == "storm" and (waiting := [brief.id for brief in briefs if brief.status in UNATTENDED]):
            lines.insert(0, f"{LABELS['ack'].say(self.language)}: {_ack_command(repo, waiting[0])}")
        heading = _HEADINGS[kind].say(self.language).format(repo.name, len(briefs))
        return Content(
            heading, "\n".join(lines), links=self._link("incidents", page_path("/incidents", repo))
        )

    def runbook_link(self, category: str) -> str:
        return self._runbook_url.replace("{category}", quote(category, safe=""))

    def _link(self, label: str, path: str) -> tuple[PageLink, ...]:
        return (PageLink(LABELS[label].say(self.language), self._origin + path),) if self._origin else ()

    def _summary(self, brief: Brief, now: float) -> tuple[str, ...]:
        return age(now - brief.opened_at), STATUSES[brief.status].say(self.language), brief.owner

    def _conclusion(self, conclusion: Conclusion) -> str:
        day = datetime.fromtimestamp(conclusion.at, UTC).date().isoformat()
        source = ", ".join(filter(None, (conclusion.incident, day, conclusion.by)))
        text = shorten(" ".join(conclusion.text.split()), 300) or PASSED_AGAIN.say(self.language)
        return " ".join(filter(None, (text, conclusion.fix, f"({source})")))


def age(seconds: float) -> str:
    hours, minutes = divmod(max(int(seconds // 60), 0), 60)
    days, hours = divmod(hours, 24)
    return f"{days}d {hours}h" if days else f"{hours}h {minutes}m" if hours else f"{minutes}m"


def some(names: Sequence[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")


def _ack_command(repo: Repo, incident: str) -> str:
    host = "" if repo.host == DEFAULT_HOST else f" --host {repo.host}"
    return f"firstfault incidents ack {incident} --repo {repo.name}{host}"
