"""The duty log that a request asks for, on the API and on the pages."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from litestar.di import NamedDependency, Provide
from litestar.params import FromQuery

from firstfault.core.errors import InputError
from firstfault.core.findings import Language
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import Repo
from firstfault.core.incidents import Incident
from firstfault.core.settings.oncall import RotationSettings
from firstfault.core.settings.root import Settings
from firstfault.core.shift_changes import as_changed
from firstfault.server.api.parameters import Day, Text
from firstfault.streams.incidents.duty_log import DutyLog, zone_of
from firstfault.streams.incidents.escalation import Directory, RouteSubject

MAX_DAYS = 366
_EPOCH = date(1970, 1, 1)


@dataclass
class DutyLogQuery:
    since: Day = None
    until: Day = None
    lang: FromQuery[Language | None] = None
    rotation: Text = ""


AskedDutyLog = NamedDependency[DutyLogQuery]
ASKED_DUTY_LOG = {"asked": Provide(DutyLogQuery, sync_to_thread=False)}


class DutyLogs:
    def __init__(self, settings: Settings, tables: GlobalTables, clock: Callable[[], float]) -> None:
        self._directory, self._language = Directory(settings), settings.report.languages[0]
        self._tables, self._clock = tables, clock

    def of(self, asked: DutyLogQuery, repo: Repo, incidents: list[Incident]) -> list[DutyLog]:
        """One for each rotation that the repository has, or that is asked for, with its own incidents."""
        routed = [(self._rotation_of(repo, RouteSubject.of(one.problem)), one) for one in incidents]
        used = [rotation for rotation, _ in routed]
        if catch_all := self._rotation_of(repo, RouteSubject("", "", "")):
            used.append(catch_all)
        if asked.rotation:
            used.append(self._directory.rotation(asked.rotation))
        return [
            DutyLog(
                repo,
                [incident for its, incident in routed if its is rotation],
                rotation and as_changed(rotation, self._tables),
                asked.lang or self._language,
                self._clock(),
            )
            for rotation in (*self._directory.rotations, None)
            if rotation in (used or [None])
        ]

    def _rotation_of(self, repo: Repo, subject: RouteSubject) -> RotationSettings | None:
        """A lone rotation answers for everything, even what pages nobody."""
        found, rotations = self._directory.find(repo, subject), self._directory.rotations
        return found[1] if found else rotations[0] if len(rotations) == 1 else None


def named(logs: list[DutyLog], rotation: str) -> list[DutyLog]:
    return [log for log in logs if rotation in ("", log.rotation and log.rotation.name)]


def markdown(log: DutyLog, asked: DutyLogQuery, usual_days: int) -> str:
    today = datetime.fromtimestamp(log.now, zone_of(log.rotation)).date()
    last = min(max(asked.until or today, _EPOCH), today)
    first = max(asked.since, _EPOCH) if asked.since else last - timedelta(days=usual_days - 1)
    # It may be that day already in another rotation's zone.
    first = today if first == today + timedelta(days=1) and last == today else first
    if not 0 <= (last - first).days < MAX_DAYS:
        raise InputError(f"a duty log covers 1 to {MAX_DAYS} days up to today, not {first} to {last}")
    return log.markdown(first, last)
