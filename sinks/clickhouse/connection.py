"""Opening a connection to either kind of ClickHouse, and what its errors mean."""

import re
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DataError

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.settings.clickhouse import ClickHouseSettings
from firstfault.core.settings.section import secret
from firstfault.sinks.clickhouse.embedded import ENGINE_OPTIONS

# The rows or the query are at fault. Any other code, known or not, is retried: a full disk, a wrong
# password or a missing table must hold events back, not send them all to the dead letters.
_PERMANENT_CODES = {
    6: "CANNOT_PARSE_TEXT",
    27: "CANNOT_PARSE_INPUT_ASSERTION_FAILED",
    38: "CANNOT_PARSE_DATE",
    41: "CANNOT_PARSE_DATETIME",
    47: "UNKNOWN_IDENTIFIER",
    53: "TYPE_MISMATCH",
    62: "SYNTAX_ERROR",
    69: "ARGUMENT_OUT_OF_BOUND",
    70: "CANNOT_CONVERT_TYPE",
    72: "CANNOT_PARSE_NUMBER",
    117: "INCORRECT_DATA",
    128: "TOO_LARGE_ARRAY_SIZE",
    131: "TOO_LARGE_STRING_SIZE",
    190: "SIZES_OF_ARRAYS_DONT_MATCH",
    321: "VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE",
    349: "CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN",
    407: "DECIMAL_OVERFLOW",
    457: "BAD_QUERY_PARAMETER",
    469: "VIOLATED_CONSTRAINT",
    691: "UNKNOWN_ELEMENT_OF_ENUM",
}
UNKNOWN_DATABASE = 81
TIMEOUT_EXCEEDED = 159
READONLY = 164
TOO_MANY_ROWS_OR_BYTES = 396

_SESSION = {
    "async_insert": 0,  # batches are ours, and an answer must mean that the rows are stored
    "optimize_on_insert": 0,  # readers remove duplicates anyway
}


def connector(settings: ClickHouseSettings, folder: Path, environ: Mapping[str, str]) -> Callable[[], Client]:
    """Check the settings now, and return a function that connects."""
    if not settings.url:
        return partial(_open_embedded, folder)
    if settings.ca_file:
        try:
            ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"cannot use clickhouse.ca_file {settings.ca_file}: {error.strerror}") from error
    variable = settings.password_env
    password = secret(environ, variable, "clickhouse.password_env") if variable else ""
    return partial(_open_server, settings, password)


def _open_embedded(folder: Path) -> Client:
    folder.mkdir(parents=True, exist_ok=True)
    return clickhouse_connect.get_client(
        interface="chdb", path=str(folder), chdb_options=ENGINE_OPTIONS, settings=dict(_SESSION)
    )


def _open_server(settings: ClickHouseSettings, password: str) -> Client:
    url = urlsplit(settings.url)
    return clickhouse_connect.get_client(
        interface=url.scheme,
        host=url.hostname,
        port=url.port,
        proxy_path=url.path.rstrip("/"),
        username=settings.user,
        password=password,
        ca_cert=settings.ca_file or None,
        connect_timeout=5,
        send_receive_timeout=60,
        autogenerate_session_id=False,
        settings=dict(_SESSION),
    )


def error_code(error: BaseException | None) -> int | None:
    return getattr(error, "code", None)


def explain(error: Exception) -> str:
    # A failed request is quoted with all its settings, which would crowd out the cause.
    text = re.sub(r" with url: \S+", "", str(error))
    return "ClickHouse: " + " ".join(text.split())[:600]


def classify(error: Exception) -> Refused | Unavailable:
    # A DataError is the client's own: a value does not fit its column.
    permanent = isinstance(error, DataError) or error_code(error) in _PERMANENT_CODES
    return Refused(explain(error)) if permanent else Unavailable(explain(error))
