import random
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from firstfault.core.findings import Words
from firstfault.core.processing import Context
from firstfault.core.times import DAY
from firstfault.streams.incidents import signatures
from firstfault.streams.incidents.symptoms import Placed, Symptom
from firstfault.transport.memory import MemoryTables
from tests.support.runners import REPO

FLAGS = ("live", "trusted", "known_author", "touched", "cured", "transient", "broken_gpu", "cleared")
CHOICES = {
    **dict.fromkeys(FLAGS, (True, False)),
    "at": (0, 60, 7200, DAY),
    "next_pass": (None, 30, 9000),
    "pr": (None, 1, 2, 3, 4),
    "author": ("author-a", "author-b", "author-c"),
    "branch": ("", "main"),
    "runner": ("runner-a", "runner-b"),
    "category": ("network", "gpu_fault"),
    "blame": ("unknown", "broken_on_base"),
    "repeats": (1, 2),
}


def symptom(number, **fields):
    about = {
        "source": "job",
        "history_key": "unit",
        "job": "unit",
        "signature": "boom",
        "says": Words("", ""),
    }
    own = {"key": str(number), "job_id": str(number), "at": number, "pr": number}
    return Symptom(**about | own | {"category": "exception", "live": True} | fields)


def history_of(symptoms, state=None):
    for one in symptoms:
        news = Placed(repo=REPO, origin="live", symptom=one)
        state = signatures.SignatureHistories().handle(state, news, Context("", DAY, MemoryTables())).state
    return state


@pytest.mark.parametrize("seed", range(20))
def test_changes_one_by_one_end_as_if_all_had_come_at_once(seed):
    chance = random.Random(seed)
    symptoms = [symptom(n) for n in range(4)]
    state = history_of(symptoms)
    for _ in range(100):
        place, name = chance.randrange(len(symptoms)), chance.choice(list(CHOICES))
        symptoms[place] = replace(symptoms[place], **{name: chance.choice(CHOICES[name])})
        state = history_of([symptoms[place]], state)
        assert state == history_of(symptoms)


def test_news_that_is_no_evidence_leaves_the_others_alone(monkeypatch):
    state = history_of(map(symptom, range(10)))
    monkeypatch.setattr(signatures, "is_local", compared := Mock(wraps=signatures.is_local))
    history_of([symptom(3, cleared=True)], state)
    assert compared.call_count == 1


def test_only_the_pull_requests_within_a_day_of_a_failure_count():
    times = (0, DAY, 2 * DAY, 3 * DAY + 1)
    state = history_of(symptom(n, at=at) for n, at in enumerate(times, 1))
    assert [one.spread for one in state.symptoms] == [False, True, False, False]
