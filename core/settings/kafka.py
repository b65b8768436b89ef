"""[kafka]: its presence selects cluster mode."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from firstfault.core.errors import InputError
from firstfault.core.settings.section import Duration, SettingsTable
from firstfault.core.text.regexes import lazy_regex

_VARIABLES = "FIRSTFAULT_KAFKA_"
_FROM_ENVIRONMENT = ("prefix", "tls", "ca_file", "cert_file", "key_file", "sasl_mechanism", "username")
_ADDRESS = lazy_regex(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")


class KafkaSettings(SettingsTable, frozen=True, kw_only=True):
    servers: str
    prefix: str = "firstfault"
    partitions: Annotated[int, Meta(ge=1)] = 8
    replication: Annotated[int, Meta(ge=1)] | None = None  # None: the brokers' default
    retention: Duration = Duration.parse("7d")
    session_timeout: Duration = Duration.parse("6s")
    tls: bool = False
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str = ""
    password_env: str = f"{_VARIABLES}PASSWORD"

    def __post_init__(self) -> None:
        matches = [_ADDRESS.fullmatch(address) for address in self.addresses]
        if not matches or not all(match and 0 < int(match[1] or 1) < 65536 for match in matches):
            raise ValueError(
                f"servers must be HOST:PORT, or several with commas between, not {self.servers!r}"
            )
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", self.prefix):
            raise ValueError(f"prefix must be up to 100 letters, digits and `._-`, not {self.prefix!r}")
        if self.retention < 60 or self.session_timeout < 1:
            raise ValueError('retention must be at least "1m", and session_timeout at least "1s"')
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if bool(self.sasl_mechanism) != bool(self.username):
            raise ValueError("sasl_mechanism and username must be set together")

    @property
    def addresses(self) -> list[str]:
        return self.servers.replace(",", " ").split()

    @classmethod
    def from_environment(cls, servers: str, environ: Mapping[str, str]) -> "KafkaSettings":
        """Read a runner's settings from FIRSTFAULT_KAFKA_PREFIX, FIRSTFAULT_KAFKA_TLS and so on."""
        values = {name: environ.get(_VARIABLES + name.upper(), "").strip() for name in _FROM_ENVIRONMENT}
        given = {name: value for name, value in values.items() if value}
        try:
            return msgspec.convert({"servers": servers, **given}, cls, strict=False)
        except msgspec.ValidationError as error:
            reason = re.sub(r"`\$\.(\w+)`", lambda match: _VARIABLES + match[1].upper(), str(error))
            raise InputError(f"--kafka and the {_VARIABLES}* variables: {reason}") from error
