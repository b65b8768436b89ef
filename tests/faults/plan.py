"""Which faults a seed picks, and in what order."""

import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tests.faults import injections as inject
from tests.faults.sites import ROLES

ALONE = "alone"


class Kind(NamedTuple):
    name: str
    lane: str  # faults of one lane take turns; those of different lanes overlap, except with ALONE
    inject: Callable
    weight: int  # its share of the draws that follow the first round


def kinds_of(mode):
    """A short run takes the first few, so the most telling lead."""
    cluster = mode != "embedded"
    kills = [
        Kind(f"kill -9 of {role}", "servers", partial(inject.kill, role=role), 5)
        for role in sorted(ROLES, key="diagnose".__ne__)
    ]
    if mode == "replicated":
        one_broker = [
            Kind(
                f"kill -9 of broker {number} of 3",
                "servers",
                partial(inject.kill_one_broker, number=number),
                0,
            )
            for number in (1, 2, 3)
        ]
        return [*one_broker, kills[0]._replace(weight=0)]
    if not cluster:
        kills = [Kind("kill -9 of the server", "servers", partial(inject.kill, role="diagnose"), 30)]
    on_kafka = [
        Kind("kill -9 of the broker", "servers", inject.kill_broker, 2),
        Kind("broker restart", "servers", partial(inject.kill_broker, gently=True), 1),
        Kind("worker joins", "servers", inject.join, 4),
        Kind("worker leaves", "servers", inject.leave, 4),
        Kind("worker freezes", "servers", inject.freeze, 3),
        Kind("topic deleted", ALONE, inject.delete_jobs_topic, 1),
    ]
    return [
        Kind("ClickHouse down", "store", inject.stop_clickhouse, 0),
        Kind("GitHub time-out after a write", "github", inject.github_timeout_after_write, 7),
        Kind("poison event", "poison", inject.poison, 10),
        Kind("kill -9 in mid-page", "servers", inject.kill_in_mid_page, 2),
        kills[0],
        Kind("GitHub 5xx", "github", inject.github_errors, 7),
        Kind("GitHub secondary limit", "github", inject.github_secondary_limit, 4),
        Kind("GitHub primary limit", "github", inject.github_primary_limit, 4),
        Kind("GitHub 5xx after a write", "github", inject.github_error_after_write, 5),
        Kind("log's disk full", "servers", inject.fill_log_disk, 1 if cluster else 4),
        Kind("kill -9 in mid-comment", "servers", inject.kill_in_mid_comment, 2),
        Kind("kill -9 in mid-question", "servers", inject.kill_in_mid_question, 1),
        Kind("kill -9 in mid-dispatch", "servers", inject.kill_in_mid_dispatch, 1),
        Kind("store's disk full", "store", inject.fill_store_disk, 3),
        Kind("worker restart", "servers", inject.restart, 3),
        Kind("oversized job, then a stop", "servers", inject.stop_after_oversized_job, 0),
        *kills[1:],
        *(on_kafka if cluster else []),
    ]


def chosen_kinds(mode, words):
    """Those whose name holds one of the words, or all if there is none."""
    return [kind for kind in kinds_of(mode) if not words or any(word in kind.name for word in words)]


def make_plan(kinds, count, seed):
    """Every kind comes once, as far as `count` allows, and the rest are drawn from those with a weight."""
    rng = random.Random(seed)
    plan, weights = kinds[:count], [kind.weight for kind in kinds]
    plan += rng.choices(kinds, weights, k=count - len(plan)) if any(weights) else []
    rng.shuffle(plan)
    return plan
