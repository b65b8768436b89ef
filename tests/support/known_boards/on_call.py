"""Nine incidents, each stored after every act, and the tries at five pages."""

from tests.support import dashboard_events as made
from tests.support.known_boards.scene import DAY, HOUR, MAIN, TOPIC, WORKFLOW, in_ci, midnight, noon


def incident(scene, key, opened_at, *acts, **fields):
    """An act is an action, and its seconds after the opening."""
    at = opened_at + scene.shift
    acts = [(action, at + delay) for action, delay in acts]
    where = {"repo": scene.repo, "branch": scene.branch, "workflow": scene.workflow, "urls": in_ci(key)[:1]}
    return [made.incident(scene.tag + key, at, acts[:n], **where | fields) for n in range(len(acts) + 1)]


def tries(scene, key, at, *outcomes, channel="chat"):
    return [
        made.page_try(scene.tag + key, at + scene.shift + 30 * n, outcome, scene.repo, channel)
        for n, outcome in enumerate(outcomes)
    ]


def fixed(since):
    return ("ack", since + 120), ("resolve", since + 600)


def known(scene):
    return [
        scene.job(1, "unit", noon(-2), "failure"),  # the list of repositories comes from jobs
        *incident(scene, "early", noon(-2), ("ack", 10), ("resolve", 3 * DAY + 2 * HOUR)),
        *incident(scene, "quick", noon(1), ("ack", 300), ("resolve", HOUR), ("resolve", DAY)),
        *incident(scene, "slow", noon(2), ("ack", 900), ("resolve", 2 * DAY)),
        *incident(
            scene, "healed", noon(2) + HOUR, ("resolve", 600), by="", category="bad_mirror", branch=TOPIC
        ),
        *incident(scene, "mistake", noon(5), ("withdraw", 2 * DAY)),
        *incident(scene, "back", noon(25), ("ack", 100), ("resolve", 200), ("reopen", 4 * DAY)),
        *incident(scene, "twice", noon(10), *fixed(0), ("reopen", 4 * DAY), *fixed(4 * DAY)),
        *incident(scene, "minor", noon(27), ("ack", 60), urgent=False),
        *incident(scene, "waiting", noon(28)),
        *tries(scene, "quick", noon(1), "retry", "delivered"),
        *tries(scene, "slow", noon(2), "refused", channel="mail"),
        *tries(scene, "waiting", noon(28), "retry", "retry"),
        *tries(scene, "twice", noon(10), "withheld"),
        *tries(scene, "twice", noon(14), "delivered"),
    ]


def noise(scene):
    events = incident(scene, "over", noon(1), ("ack", 5000), ("resolve", 5 * DAY))
    if not scene.shift:  # an open one counts whenever it opened
        events += incident(scene, "open", noon(1))
    if (scene.branch, scene.workflow) == (MAIN, WORKFLOW):  # a page has neither
        events += tries(scene, "over", noon(1), "refused")
    return events


def expected(scene):
    def row(key, *columns):
        return f"Trouble {key}", *columns, *in_ci(key), scene.page("/incident", id=key)

    def failed(at, key, channel, *outcome):
        return at, key, "trigger", "oncall-a", channel, *outcome, "HTTP 500", scene.page("/incident", id=key)

    early = 3 * DAY + 2 * HOUR
    return {
        "$branch": [(MAIN,), (TOPIC,)],
        "$workflow": [(WORKFLOW,)],
        "Open now": [(3,)],
        "Waiting for somebody": [(2,)],
        "Time to acknowledge": [(120,)],  # of 100, 120, 120, 300 and 900
        "Time to resolve": [(600,)],  # above 200 and two more of 600, and below three longer ones
        "Carried over": [(5,)],
        "Undelivered pages": [(3,)],
        "Open incidents": [
            row("back", "reopened", "page", "oncall-a", "Crash", MAIN, noon(25)),
            row("waiting", "open", "page", "", "Crash", MAIN, noon(28)),
            row("minor", "acknowledged", "digest", "oncall-a", "Crash", MAIN, noon(27)),
        ],
        "Incidents opened": [
            *((midnight(1), "Crash", 1), (midnight(2), "Bad mirror", 1), (midnight(2), "Crash", 1)),
            *((midnight(day), "Crash", 1) for day in (10, 25, 27, 28)),
        ],
        "Carry-overs by day": [
            (midnight(day), count) for day, count in {0: 1, 2: 1, 3: 1, 27: 1, 28: 2, 29: 3}.items()
        ],
        "Time to acknowledge over time": [
            (midnight(day), waited, waited)
            for day, waited in {1: 300, 2: 900, 10: 120, 14: 120, 25: 100}.items()
        ],
        "Time to resolve over time": [
            (midnight(1), (HOUR + early) / 2, early),
            (midnight(2), 600, 600),
            (midnight(4), 2 * DAY, 2 * DAY),
            *((midnight(day), took, took) for day, took in {10: 600, 14: 600, 25: 200}.items()),
        ],
        "Latest resolved": [
            row("twice", "oncall-a", noon(14) + 600, 600, 1, "Reverted"),
            row("slow", "oncall-a", noon(4), 2 * DAY, 0, "Reverted"),
            row("healed", "", noon(2) + HOUR + 600, 600, 0, "Passed again; no reason given"),
            row("early", "oncall-a", noon(1) + 2 * HOUR, early, 0, "Reverted"),
            row("quick", "oncall-a", noon(1) + HOUR, HOUR, 0, "Reverted"),
        ],
        "Failed deliveries": [
            failed(noon(28) + 30, "waiting", "chat", 2, "retry"),
            failed(noon(10), "twice", "chat", 1, "withheld"),
            failed(noon(2), "slow", "mail", 1, "refused"),
        ],
    }
