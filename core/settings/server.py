"""[server]: where the HTTP API listens, and who may use it."""

from firstfault.core.settings.section import Section


class ServerSettings(Section, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 8470
