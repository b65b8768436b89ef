"""The language model's server."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from firstfault.cli.doctor.results import CheckResult, fix, ok, warn
from firstfault.core.errors import Refused, Unavailable
from firstfault.core.settings.model import ModelSettings
from firstfault.sinks.model.chat import Chat
from firstfault.transport.ingest import is_loopback


def check_model(settings: ModelSettings, environ: Mapping[str, str]) -> Iterator[CheckResult]:
    """Only a question shows that the key may use the model. This one holds no log and no code."""
    address = urlsplit(settings.url)
    if address.scheme == "http" and not is_loopback(address.hostname or ""):
        yield warn("diffs, logs and the key would travel unencrypted", "Use an https address.")
    try:
        Chat(settings, environ).complete("Answer in one word.", "Say ok.", max_tokens=16)
    except (Refused, Unavailable) as error:
        yield fix(str(error), "Check model.url, model.name and the key. Comments are posted all the same.")
    else:
        yield ok(f"{settings.name} answers at {address.hostname}")
