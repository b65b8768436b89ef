"""The routes that read baselines: as JSON, and as `step loss` files at addresses that never change."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import unquote

from litestar import Response
from litestar.di import NamedDependency, Provide
from litestar.params import FromPath

from firstfault.core.answers.precision import BaselineAnswer, BaselineList
from firstfault.core.baseline_parts import is_kept, joined
from firstfault.core.baselines import (
    BASELINE_VERSIONS,
    BASELINES,
    Baseline,
    PackedLosses,
    baseline_key,
    baseline_version,
)
from firstfault.core.branches import default_branch
from firstfault.core.global_tables import GlobalTables
from firstfault.core.identity import DEFAULT_HOST, Repo, join_key
from firstfault.core.processing import Host
from firstfault.core.rounding import Rounding
from firstfault.core.settings.root import Settings
from firstfault.core.times import utc_time
from firstfault.server.api.parameters import OptionalNumber, PermittedRepo, RepoHost, Text, text
from firstfault.server.api.routing import NO_SNIFFING, Routes, api_route, reading
from firstfault.server.auth.access import Access
from firstfault.server.errors import HttpError
from firstfault.server.requests import AnyRequest

FILE_SUFFIX = "_gt_loss.txt"
LISTING = "precision_list.txt"

Branch = NamedDependency[str]  # the one that is named, or else the default


def baseline_routes(host: Host, access: Access, settings: Settings) -> Routes:
    by_branch = branch_dependency(host, settings)

    @reading(access, "/api/v1/baselines", by_branch)
    def list_baselines(repo: PermittedRepo, branch: Branch) -> BaselineList:
        rows = BASELINES.scan(host.tables, f"{repo.key}/{join_key(branch)}/")
        return BaselineList([_answer(host.tables, row) for _, row in rows])

    @reading(access, "/api/v1/baselines/history", by_branch)
    def list_versions(repo: PermittedRepo, branch: Branch, case: Text, hardware: Text) -> BaselineList:
        key, _ = named_baseline(host.tables, repo, branch, case, hardware)
        rows = [_answer(host.tables, row) for _, row in BASELINE_VERSIONS.scan(host.tables, f"{key}/")]
        return BaselineList(rows[::-1])

    @reading(access, "/api/v1/baselines/export", by_branch, media_type="text/plain")
    def export_baseline(
        repo: PermittedRepo, branch: Branch, case: Text, hardware: Text, version: OptionalNumber = None
    ) -> Response[bytes]:
        key, row = named_baseline(host.tables, repo, branch, case, hardware)
        return _file(host.tables, stored_version(host.tables, key, row, version))

    @api_route("GET", "/baselines/{owner:str}/{name:str}/{path:path}", None, media_type="text/plain")
    def baseline_file(
        request: AnyRequest,
        owner: FromPath[str],
        name: FromPath[str],
        path: FromPath[str],
        repo_host: RepoHost = DEFAULT_HOST,
        version: OptionalNumber = None,
    ) -> Response[bytes]:
        """It needs a token that may read, unless the repository's baselines are public."""
        repo, path = Repo(f"{owner}/{name}", repo_host), path.removeprefix("/")
        if not settings.baselines.is_public(repo):
            access.identify(request).require(repo, "read")
        files = list(_files(host.tables, repo))
        if names := sorted(name for folder, name, _ in files if path == f"{folder}/{LISTING}"):
            return _text("".join(f"{name}\n" for name in names).encode())
        keys = [key for folder, name, key in files if path == f"{folder}/{name}"]
        if len(keys) > 1:
            raise HttpError(409, "slashes in their names give several baselines this address")
        if not keys or (row := BASELINES.get(host.tables, keys[0])) is None:
            raise HttpError(404, f"there is no such baseline; the form is BRANCH/HARDWARE/CASE{FILE_SUFFIX}")
        # These are for a team's own scripts, which may not expect a comment.
        return _file(host.tables, stored_version(host.tables, keys[0], row, version))

    return [list_baselines, list_versions, export_baseline, baseline_file]


def branch_dependency(host: Host, settings: Settings) -> dict[str, Provide]:
    async def branch(repo: PermittedRepo, named: Annotated[str, text("branch")] = "") -> str:
        return named or default_branch(repo, settings.precision, host.tables)

    return {"branch": Provide(branch)}


def named_baseline(
    tables: GlobalTables, repo: Repo, branch: str, case: str, hardware: str
) -> tuple[str, Baseline]:
    key = baseline_key(repo, branch, case, hardware)
    if (row := BASELINES.get(tables, key)) is None:
        raise HttpError(404, f"{case!r} on {hardware!r} has no baseline on the branch {branch!r}")
    return key, row


def stored_version(tables: GlobalTables, key: str, current: Baseline, version: int | None) -> Baseline:
    if (row := baseline_version(tables, key, version) if version else current) is None:
        raise HttpError(404, f"there is no version {version}; the newest is {current.version}")
    return row


def stored_losses(tables: GlobalTables, row: Baseline) -> PackedLosses:
    try:
        return joined(tables, row.losses)
    except LookupError:
        reason = f"the values of version {row.version} have made room for those of newer ones"
        raise HttpError(404, reason) from None


def _files(tables: GlobalTables, repo: Repo) -> Iterator[tuple[str, str, str]]:
    """Yield folder, name and key. Any name may hold a slash, so an address is matched and never split."""
    for key, _ in tables.scan(BASELINES.name, f"{repo.key}/"):
        branch, case, hardware = map(unquote, key.split("/")[-3:])
        yield f"{branch}/{hardware}", f"{case}{FILE_SUFFIX}", key


def _file(tables: GlobalTables, row: Baseline) -> Response[bytes]:
    response = _text(stored_losses(tables, row).export())
    response.headers["Firstfault-Baseline-Version"] = str(row.version)
    return response


def _text(content: bytes) -> Response[bytes]:
    return Response(content, headers=NO_SNIFFING | {"Cache-Control": "no-cache"})


def _answer(tables: GlobalTables, row: Baseline) -> BaselineAnswer:
    return BaselineAnswer(
        branch=row.branch,
        case=row.case,
        hardware=row.hardware,
        version=row.version,
        steps=row.losses.count,
        metric=row.losses.metric or None,
        precision=_precision(row.losses.rounding),
        kept=is_kept(tables, row.losses),
        at=utc_time(row.at),
        by=row.by,
        pr=row.pr,
        sha=row.sha or None,
        environment=row.environment or None,
        reason=row.reason,
    )


def _precision(rounding: Rounding) -> str:
    places = {"decimals": rounding.decimals, "digits": rounding.digits}
    words = [f"{number} {name}" for name, number in places.items() if number is not None]
    return ", ".join(words) or ("float32" if rounding.float32 else "exact")
