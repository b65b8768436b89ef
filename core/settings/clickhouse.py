"""[clickhouse]: the store. Without a URL it is embedded."""

from firstfault.core.settings.section import Section


class ClickHouseSettings(Section, frozen=True, kw_only=True):
    url: str = ""
