"""The server that these settings would start, if it runs."""

from collections.abc import Iterator

import httpx
import msgspec
from prometheus_client.parser import text_string_to_metric_families

from firstfault.cli.doctor.results import TIMEOUT, CheckResult, fix, note, ok, warn
from firstfault.core.answers.status import Health
from firstfault.sinks.metrics import Name
from firstfault.transport.ingest import is_loopback

_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def check_server(host: str, port: int) -> Iterator[CheckResult]:
    if port == 0:
        yield note("its port is chosen when it starts; give --port to check it")
        return
    url = httpx.URL(scheme="http", host=_EVERY_INTERFACE.get(host, host), port=port)
    with httpx.Client(base_url=url, timeout=TIMEOUT, trust_env=False, verify=False) as client:
        try:
            health = msgspec.json.decode(client.get("/healthz").content, type=Health)
            metrics = client.get("/metrics").raise_for_status().text
        except httpx.ConnectError:
            yield note(f"none is running at {url}; `firstfault serve` starts one")
            return
        except httpx.TimeoutException:
            yield fix(f"{url} does not answer", "Restart the server, and read its log.")
            return
        except (httpx.HTTPError, msgspec.DecodeError, UnicodeDecodeError):
            yield fix(f"another program is listening at {url}", "Stop it, or choose another server.port.")
            return
    for consumer, reason in health.stalled.items():
        yield fix(f"{consumer} has stalled: {reason}", "Its events wait in the log until that is put right.")
    if health.status == "ok":
        yield ok(f"{url} is healthy")
    samples = (sample for family in text_string_to_metric_families(metrics) for sample in family.samples)
    if letters := sum(sample.value for sample in samples if sample.name == Name.DEAD_LETTERS):
        yield warn(
            f"it has set {letters:.0f} events aside since it started", "See `firstfault dead-letters list`."
        )


def check_public_url(url: str) -> Iterator[CheckResult]:
    """Only a warning: a network may not route its own public address, and a proxy may want a sign-in."""
    try:
        direct = is_loopback(httpx.URL(url).host)
        answer = httpx.get(f"{url.rstrip('/')}/healthz", timeout=TIMEOUT, trust_env=not direct)
        msgspec.json.decode(answer.content, type=Health)
    except (httpx.HTTPError, msgspec.DecodeError, UnicodeDecodeError):
        yield warn(
            f"no firstfault server answers at {url} from here", "Links lead there; try one in a browser."
        )
    else:
        yield ok(f"{url} leads to a server")
