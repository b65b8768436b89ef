"""The rotations and the duty log. Neither needs ClickHouse."""

from datetime import timedelta

from litestar.params import FromQuery, URLEncodedBody
from msgspec import Struct

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.identity import Repo
from firstfault.core.links import incident_path, page_path
from firstfault.core.processing import Host
from firstfault.core.settings.oncall import RotationSettings
from firstfault.core.settings.root import Settings
from firstfault.server.api.duty_log import ASKED_DUTY_LOG, AskedDutyLog, DutyLogs, markdown, named
from firstfault.server.api.routing import Routes
from firstfault.server.api.shifts import MAX_REASON, OverrideRequest, Shifts, SwapRequest
from firstfault.server.auth.access import Caller
from firstfault.server.errors import http_error
from firstfault.server.pages.display.duty_log import sections
from firstfault.server.pages.incidents import readable_incidents
from firstfault.server.pages.site import Site
from firstfault.server.pages.visit import ChosenRepo, Page, ThisVisit, Visit, redirect
from firstfault.server.requests import AnyRequest
from firstfault.streams.incidents.escalation import Directory
from firstfault.streams.report.comment.markdown import WORD_JOINER

DUTY_LOG_DAYS = 7


class ShiftForm(Struct, frozen=True):
    verb: str = ""
    shown: str = ""  # when its page was, so that a double click does not swap back
    rotation: str = ""
    reason: str = ""
    person: str = ""
    start: str = ""
    end: str = ""
    first: str = ""
    second: str = ""
    id: str = ""


_BLANK_FORM = ShiftForm()


def on_call_pages(site: Site, host: Host, settings: Settings) -> Routes:
    duty_logs, shifts = DutyLogs(settings, host.tables, site.clock), Shifts(host, settings, site.clock)

    def page(visit: Visit, repo: Repo | None, status: int, refusal: str, typed: ShiftForm) -> Page:
        return visit.page(
            "rotations.html",
            status,
            repo=repo,
            rotations=shifts.listed(_caller(visit)).rotations,
            changeable=[one.name for one in settings.rotations if shifts.may_change(_caller(visit), one)],
            people=sorted(Directory(settings).people),
            max_reason=MAX_REASON,
            second=timedelta(seconds=1),
            refusal=refusal,
            typed=typed,
            blank=_BLANK_FORM,
        )

    @site.page("/rotations")
    def rotations(visit: ThisVisit, chosen_repo: ChosenRepo) -> Page:
        return page(visit, chosen_repo, 200, "", _BLANK_FORM)

    @site.page("/rotations", "POST")
    def change_shifts(
        request: AnyRequest, visit: ThisVisit, chosen_repo: ChosenRepo, data: URLEncodedBody[ShiftForm]
    ) -> Page:
        try:
            if data.verb == "withdraw":
                shifts.withdraw(_caller(visit), data.id)
            else:
                shifts.change(_caller(visit), _request(data))
        except (InputError, Refused, Unavailable) as error:
            return page(visit, chosen_repo, http_error(request, error).status_code, str(error), data)
        places = (n for n, one in enumerate(settings.rotations, 1) if one.name == data.rotation)
        place = next(places, 1)
        return redirect(page_path("/rotations", chosen_repo) + (f"#rotation-{place}" if place > 1 else ""))

    @site.page("/duty-log", dependencies=ASKED_DUTY_LOG)
    def duty_log(
        visit: ThisVisit, chosen_repo: ChosenRepo, asked: AskedDutyLog, unrouted: FromQuery[bool] = False
    ) -> Page:
        incidents = readable_incidents(visit, host, None)
        repos = {one.repo.key: one.repo for one in reversed(incidents)}
        if not (repo := chosen_repo or (incidents[0].repo if incidents else None)):
            return visit.page("duty_log.html", repo=None)
        own = [one for one in incidents if one.repo.key == repo.key]
        logs = duty_logs.of(asked, repo, own)
        log = logs[-1] if unrouted else named(logs, asked.rotation)[0]
        # The joiner keeps GitHub from making links. Here it would only spoil a copied address.
        text = markdown(log, asked, DUTY_LOG_DAYS).replace(WORD_JOINER, "")
        return visit.page(
            "duty_log.html",
            repo=repo,
            repos=[repos[key] for key in sorted(repos)],
            rotation=log.rotation,
            rotations=[one.rotation for one in logs],
            choice=_choice,
            days=sections(text, {one.id: incident_path(repo, one.id) for one in own}),
            since=asked.since or "",
            until=asked.until or "",
            usual_days=DUTY_LOG_DAYS,
        )

    return [rotations, change_shifts, duty_log]


def _caller(visit: Visit) -> Caller:
    assert visit.visitor  # none of these pages is public
    return visit.visitor.caller


def _request(form: ShiftForm) -> OverrideRequest | SwapRequest:
    about = {"rotation": form.rotation, "reason": form.reason, "request": form.shown}
    if form.verb == "swap":
        return SwapRequest(**about, first=form.first, second=form.second)
    if form.verb == "override":
        return OverrideRequest(**about, person=form.person, start=form.start, end=form.end)
    raise InputError("there is no such action; choose from swap, override, withdraw")


def _choice(rotation: RotationSettings | None) -> dict[str, str]:
    """The parameter that asks for its duty log."""
    return {"rotation": rotation.name} if rotation else {"unrouted": "true"}
