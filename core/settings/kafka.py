"""[kafka]: its presence selects cluster mode."""

from firstfault.core.settings.section import Section


class KafkaSettings(Section, frozen=True, kw_only=True):
    servers: str
