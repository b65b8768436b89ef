"""Shows a commit's annotations as a check run.

An update appends annotations, so a repeated one would double them. A check run is therefore made whole, in
one request, and never changed: GitHub shows only the newest of a name.
"""

import re

import msgspec
from msgspec import Struct

from firstfault.core.errors import Refused
from firstfault.core.events.effects import Annotation, CheckRun
from firstfault.core.identity import short_hash
from firstfault.transport.github.client import GitHubClient

NAME = "firstfault annotations"  # not the name that people give the Action's job


class _Made(Struct):
    id: int
    external_id: str | None = None


def send_check_run(client: GitHubClient, check: CheckRun, memo: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", check.sha):
        raise Refused(f"{check.sha[:80]!r} is not a commit's SHA")
    digest = short_hash(msgspec.json.encode(check))

    def needed() -> bool:
        path, query = f"commits/{check.sha}/check-runs", {"check_name": NAME}
        made = client.items(check.repo, path, _Made, query, "check_runs")
        return max(made, key=lambda one: one.id, default=_Made(0)).external_id != digest

    annotations = list(map(_as_json, check.annotations))
    body = {
        "name": NAME,
        "head_sha": check.sha,
        "external_id": digest,
        "conclusion": "neutral",  # the failed job is red already, and this must not block a merge by itself
        "output": {"title": check.title, "summary": check.summary, "annotations": annotations},
    }
    try:
        if needed():
            client.write("POST", check.repo, "check-runs", body, needed)
    except Refused as error:
        if error.status != 403:
            raise
        raise Refused(f"{error}. Give the App Checks: write, or turn github.check_runs off", 403) from error
    return ""


def _as_json(annotation: Annotation) -> dict[str, object]:
    return {
        "path": annotation.path,
        "start_line": annotation.line,
        "end_line": annotation.line,
        "annotation_level": annotation.level,
        "title": annotation.title,
        "message": annotation.message,
    }
