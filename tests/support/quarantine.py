"""What the quarantine's tests share."""

import time
from contextlib import closing, contextmanager

from firstfault.core.events.quarantine import QuarantineRequested
from firstfault.core.quarantine import KNOWN_ERRORS, Entry, KnownError, KnownErrors
from firstfault.core.settings.root import parse_settings
from firstfault.server.api.quarantine import quarantine_routes
from firstfault.server.app import web_app
from firstfault.server.auth.access import Access
from firstfault.streams.history.failures import key_of_test
from firstfault.streams.history.job_results import DAY
from firstfault.streams.history.quarantine import row_key
from firstfault.streams.topology import report_stage
from firstfault.transport.embedded.host import EmbeddedHost
from tests.support.commands import eventually
from tests.support.gate_api import TOKEN_SETTINGS, TOKENS
from tests.support.http import serving
from tests.support.runners import REPO

TEST = "tests/test_model.py::test_accuracy"


def known(text, **fields):
    return KnownError(error=text, text=text, job_id=text, history_key="unit", at=time.time(), **fields)


def request(now, by="admin-a", **fields):
    entry = Entry(
        **{"test": TEST, "source": "person", "owner": "reviewer-a", "expires_at": now + 7 * DAY} | fields
    )
    return QuarantineRequested(at=now, repo=REPO, request=f"{now} {fields}", entry=entry, by=by)


@contextmanager
def quarantine_api(folder, toml=""):
    """Yield its address, and a function that sets the errors which a test is known to have failed with."""
    settings = parse_settings(toml + TOKEN_SETTINGS, "firstfault.toml")

    def set_errors(test, *errors):
        key, row = row_key(REPO, key_of_test(test)), KnownErrors(test, errors)
        host.publish([KNOWN_ERRORS.update(key, row, version=time.time_ns(), at=time.time())])
        eventually(lambda: KNOWN_ERRORS.get(host.tables, key) == row, "the errors")

    with closing(EmbeddedHost(folder / "events")) as host:
        host.start([report_stage(settings)])
        with serving(web_app(quarantine_routes(host, Access(settings.server, TOKENS), settings))) as url:
            yield url, set_errors
