"""The invented people on duty: they answer the pages that the pipeline really sends."""

from dataclasses import dataclass
from random import Random

from firstfault.core.events.incidents import IncidentCommanded
from firstfault.core.events.pages import PageAttempted
from firstfault.core.incidents import (
    CLOSED,
    INCIDENTS,
    Incident,
    Verb,
    incident_key,
    objection,
    paged_incident,
)
from firstfault.core.messages import Event
from synthetic.clocked import Activity, ClockedPipeline
from synthetic.project import DAY, HOUR, MINUTE, REPO


@dataclass(frozen=True)
class Response:
    note: str
    conclusion: str = ""
    mitigation: str = ""
    mended_after: float | None = None  # when they resolve it. Otherwise they wait for the jobs to pass


# By the runner that is at fault, or else by category.
RESPONSES = {
    "compile_error": Response(
        "Two merges clash over RopeTable. Asked for a revert of the later one.", "Reverted the later merge."
    ),
    "test_failure": Response(
        "Reproduced it, and passed it to the owner of the test.", "The owner has dealt with it."
    ),
    "exception": Response("A recipe still passes an option that was removed.", "Updated the recipe."),
    "network": Response("The package mirror times out from every runner.", "The mirror was restarted."),
    "cpu-02": Response(
        "Old wheels fill the disk.", "Cleared the cache, and added a weekly clean-up.", mended_after=5 * HOUR
    ),
    "a100-02": Response(
        "dmesg shows Xid 48 on the second card.",
        "Replaced the card.",
        "Asked the data centre for a new card. Rerun what fails meanwhile.",
        mended_after=2 * DAY,
    ),
    "kpi_regression": Response(
        "Confirmed on an idle runner. Bisecting the suspects.", "Reverted the change that moved it."
    ),
    "loss_diff": Response(
        "Only this hardware moved, on the night of its driver upgrade.",
        mitigation="The drift is under 0.1%. Waiting for the vendor before we take a new baseline.",
    ),
}
USUAL = Response("Looking into it.", "It has not come back.")


class Responders:
    def __init__(self, pipeline: ClockedPipeline, away_from: float) -> None:
        self._pipeline, self._away_from = pipeline, away_from

    def hear(self, event: Event) -> None:
        if isinstance(event, PageAttempted) and (event.action, event.outcome) == ("trigger", "delivered"):
            self._pipeline.begin(self._answer(event))

    def _answer(self, page: PageAttempted) -> Activity:
        name, person = paged_incident(page.incident), page.person
        dice = Random(f"{name} {person} {page.step}")
        asleep = _is_night(page.at)
        if page.at >= self._away_from or (asleep and page.channel == "chat"):
            return
        yield (4 + dice.expovariate(1 / (9 if asleep else 5))) * MINUTE
        if not self._do(name, person, "ack") or not (incident := self._incident(name)):
            return
        problem = incident.problem
        response = RESPONSES.get(problem.runner if problem.kind == "runner" else problem.category, USUAL)
        yield dice.uniform(15, 45) * MINUTE
        self._do(name, person, "note", response.note)
        if response.mitigation:
            yield dice.uniform(20, 90) * MINUTE
            self._do(name, person, "mitigate", response.mitigation, lasts=7 * DAY)
        if response.mended_after:
            yield response.mended_after
        else:
            while (incident := self._incident(name)) and incident.status not in CLOSED:
                yield HOUR
        while _is_night(self._pipeline.now):
            yield HOUR
        self._do(name, person, "resolve", response.conclusion or USUAL.conclusion)

    def _incident(self, name: str) -> Incident | None:
        return INCIDENTS.get(self._pipeline.tables, incident_key(REPO, name))

    def _do(self, name: str, person: str, verb: Verb, text: str = "", lasts: float | None = None) -> bool:
        incident, now = self._incident(name), self._pipeline.now
        if incident is None or objection(incident, verb, person):
            return False
        command = IncidentCommanded(
            at=now,
            repo=REPO,
            incident=name,
            request=f"{verb}-{now}",
            verb=verb,
            by=person,
            text=text,
            owner=person if lasts else "",
            until=now + lasts if lasts else None,
        )
        self._pipeline.publish([command])
        return True


def _is_night(at: float) -> bool:
    return not 7 * HOUR <= at % DAY < 22 * HOUR
