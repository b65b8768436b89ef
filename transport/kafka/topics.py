"""Creates the topics that are missing, and checks those that are there."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from kafka import KafkaAdminClient, errors

from firstfault.core.errors import InputError
from firstfault.core.events.base import Topic
from firstfault.core.processing import Stage
from firstfault.core.settings.kafka import KafkaSettings
from firstfault.transport.kafka.connection import MAX_BATCH_BYTES, client_options, full_name, translated

_HOUR_MS = 3_600_000
_ADMIN_TIMEOUT_SECONDS = 30.0


def state_topic(stage: Stage) -> str:
    return f"state.{stage.role}.{stage.topic}"


def partitions_of(settings: KafkaSettings, topic: Topic) -> int:
    return 1 if topic in (Topic.FACTS, Topic.DEAD_LETTERS) else settings.partitions


def create_topics(settings: KafkaSettings, stages: Sequence[Stage]) -> None:
    wanted = _wanted(settings, stages)
    options = client_options(settings, _ADMIN_TIMEOUT_SECONDS)
    with translated(settings, "create topics"), closing(KafkaAdminClient(**options)) as admin:
        # Several workers may start at once, so finding a topic there after all is no error.
        if missing := {name: wanted[name] for name in wanted.keys() - set(admin.list_topics())}:
            for topic in admin.create_topics(missing, raise_errors=False)["topics"]:
                if topic["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                    reason = topic["error_message"] or errors.for_code(topic["error_code"]).__name__
                    raise InputError(f"Kafka will not create the topic {topic['name']}: {reason}")
        admin.wait_for_topics(list(wanted))
        for topic in admin.describe_topics(list(wanted)):
            found, expected = len(topic["partitions"]), wanted[topic["name"]]["num_partitions"]
            if found != expected:
                raise InputError(
                    f"the topic {topic['name']} has {found} partitions, not {expected}. State is kept by "
                    "partition, so set kafka.partitions back, or start afresh with another kafka.prefix"
                )


def _wanted(settings: KafkaSettings, stages: Sequence[Stage]) -> dict[str, dict[str, Any]]:
    special: dict[Topic, dict[str, object]] = {
        # The delay lets a host put right a lower version that was written last: see FactsTail.
        Topic.FACTS: {"cleanup.policy": "compact", "min.compaction.lag.ms": _HOUR_MS, "segment.ms": _HOUR_MS},
        Topic.DEAD_LETTERS: {"retention.ms": -1},
    }
    # The newest segment is never compacted, and a takeover reads all of it.
    state = {
        "cleanup.policy": "compact",
        "segment.bytes": 8 << 20,
        "segment.ms": _HOUR_MS,
        "delete.retention.ms": _HOUR_MS,
    }
    expiring = {"retention.ms": int(settings.retention * 1000)}
    common = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": MAX_BATCH_BYTES}
    topics: list[tuple[str, Topic, Any]] = [(topic, topic, special.get(topic, expiring)) for topic in Topic]
    topics += [(state_topic(stage), stage.topic, state) for stage in stages]
    return {
        full_name(settings, name): {
            "num_partitions": partitions_of(settings, like),
            "replication_factor": settings.replication or -1,
            "configs": {key: str(value) for key, value in (common | configs).items()},
        }
        for name, like, configs in topics
    }
