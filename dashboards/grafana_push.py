"""Uploads dashboards through Grafana's HTTP API. Only this module needs the `grafana` extra."""

from collections.abc import Iterator, Sequence
from typing import Any

from grafana_client import GrafanaApi
from grafana_client.client import GrafanaClientError, GrafanaException

from firstfault.core.errors import Refused, Unavailable
from firstfault.dashboards.grafana import FOLDER
from firstfault.dashboards.grafana_panels import Json

_TIMEOUT = 30.0
_NEEDS_EDITOR = ". It needs a service account's token with the role Editor"


def push(url: str, token: str, boards: Sequence[Json]) -> Iterator[str]:
    """Create or replace each dashboard, and yield its title. Raise `Refused` or `Unavailable`."""
    # The client puts "api" straight after the address's path.
    api = GrafanaApi.from_url(url.rstrip("/") + "/", token, timeout=_TIMEOUT)
    doing = f"find or create the folder {FOLDER}"
    try:
        _ensure_folder(api)
        for board in boards:
            doing = f"save {board['title']!r}"
            request = {"dashboard": board, "folderUid": FOLDER, "overwrite": True, "message": "firstfault"}
            _expect(api.dashboard.update_dashboard(request), board["uid"])
            yield board["title"]
    except GrafanaClientError as error:
        hint = _NEEDS_EDITOR if error.status_code in (401, 403) else ""
        raise Refused(f"Grafana would not {doing}: {error.message[:300]}{hint}") from error
    except (GrafanaException, OSError) as error:  # a failed connection is an OSError
        raise Unavailable(f"Grafana could not {doing}: {str(error)[:300]}") from error


def _ensure_folder(api: Any) -> None:
    try:
        folder = api.folder.get_folder(FOLDER)
    except GrafanaClientError as error:
        # An editor may be told 403 of a folder that does not exist.
        if error.status_code not in (403, 404):
            raise
        folder = api.folder.create_folder(FOLDER, uid=FOLDER)
    _expect(folder, FOLDER)


def _expect(answer: object, uid: str) -> None:
    """A proxy's sign-in page comes with the status 200 too."""
    if not isinstance(answer, dict) or answer.get("uid") != uid:
        raise Refused("the answer is not from Grafana's API. Check --url, and any proxy in front of it")
