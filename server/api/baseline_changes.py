"""The routes that change baselines. Each answers once its change has been applied or refused."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from anyio import to_thread
from msgspec.structs import replace

from firstfault.core.answers.precision import BaselineChange, BaselineChangeList
from firstfault.core.baseline_parts import split
from firstfault.core.baselines import BASELINES, PackedLosses, pack_import
from firstfault.core.errors import InputError, Refused
from firstfault.core.events.baselines import Action, BaselineEvent, BaselineProposed, PromotionRequested
from firstfault.core.identity import Repo
from firstfault.core.processing import Host
from firstfault.core.settings.precision import Comparison, PrecisionSettings
from firstfault.core.settings.root import Settings
from firstfault.server.api.baselines import (
    Branch,
    branch_dependency,
    named_baseline,
    stored_losses,
    stored_version,
)
from firstfault.server.api.gate import gate_view
from firstfault.server.api.parameters import Number, OptionalNumber, PermittedRepo, Text
from firstfault.server.api.routing import Routes, changing
from firstfault.server.api.waiting import PATIENCE_SECONDS, QUEUED, wait_for
from firstfault.server.auth.access import Access, Caller, CallerRequest
from firstfault.streams.diagnose.losses.diff import numbered
from firstfault.streams.diagnose.losses.files import parse_series
from firstfault.streams.diagnose.losses.series import NoLosses
from firstfault.streams.report.baselines.receipts import RECEIPTS, Receipt
from firstfault.streams.report.gate.results import APPROVABLE, CaseResult
from firstfault.streams.report.gate.view import GateView

MAX_FILE_BYTES = 64 * 1024 * 1024  # the longest baseline takes about 27 MB

_REFUSALS = {
    "baseline_moved": "its baseline changed meanwhile; look at its history",
    "values_unavailable": "its values are too many or too old to have been kept; import the job's log",
}


def baseline_change_routes(
    host: Host, access: Access, settings: Settings, patience: float = PATIENCE_SECONDS
) -> Routes:
    by_branch = branch_dependency(host, settings)
    file = {"raw_body": "application/octet-stream", "request_max_body_size": MAX_FILE_BYTES}

    @changing(access, "/api/v1/baselines/import", by_branch, **file)
    async def import_baseline(
        request: CallerRequest,
        repo: PermittedRepo,
        branch: Branch,
        case: Text,
        hardware: Text,
        metric: Text = "",
        environment: Text = "",
        reason: Text = "",
    ) -> BaselineChangeList:
        body, rules = await request.body(), settings.precision.comparison(case, hardware)
        proposal = BaselineProposed(
            **_common(request.user, repo, "import", "imported", reason),
            branch=branch,
            case=case,
            hardware=hardware,
            losses=await to_thread.run_sync(_read, body, metric, rules, settings.precision),
            environment=environment,
        )
        return await _propose(host, proposal, patience)

    @changing(access, "/api/v1/baselines/rollback", by_branch)
    async def roll_back_baseline(
        request: CallerRequest,
        repo: PermittedRepo,
        branch: Branch,
        case: Text,
        hardware: Text,
        version: OptionalNumber = None,
        reason: Text = "",
    ) -> BaselineChangeList:
        key, current = named_baseline(host.tables, repo, branch, case, hardware)
        if not (version := version or current.version - 1):
            raise Refused("this baseline has only one version")
        earlier = stored_version(host.tables, key, current, version)
        proposal = BaselineProposed(
            **_common(request.user, repo, "rollback", f"rolled back to v{version}", reason),
            branch=current.branch,
            case=current.case,
            hardware=current.hardware,
            losses=await to_thread.run_sync(stored_losses, host.tables, earlier),
            environment=earlier.environment,
            replaces=current.version,
        )
        return await _propose(host, proposal, patience)

    @changing(access, "/api/v1/baselines/promote")
    async def promote_baselines(
        request: CallerRequest,
        repo: PermittedRepo,
        pr: Number,
        case: Text = "",
        hardware: Text = "",
        reason: Text = "",
    ) -> BaselineChangeList:
        view = gate_view(host.tables, settings, repo, pr)
        promotions = [
            PromotionRequested(
                **_common(request.user, repo, "promote", "promoted by command", reason),
                branch=view.base,
                case=result.case,
                hardware=result.hardware,
                pr=pr,
                sha=view.head,
                recording=result.recording,
                digest=result.digest,
            )
            for result in _promotable(view, case, hardware)
        ]
        return await _apply(host, promotions, patience)

    return [import_baseline, roll_back_baseline, promote_baselines]


def _read(body: bytes, metric: str, rules: Comparison, settings: PrecisionSettings) -> PackedLosses:
    """`metric` picks among the body's names. Where it has no such name, `metric` names its loss."""
    parse = partial(parse_series, body, patterns=settings.patterns)
    try:
        try:
            series = parse(metric=metric or rules.metric)
        except NoLosses:
            series = parse()
    except InputError as error:
        raise InputError(f"cannot read the body: {error}") from error
    return pack_import(replace(numbered(series, None, rules), metric=metric or series.metric))


async def _propose(host: Host, proposal: BaselineProposed, patience: float) -> BaselineChangeList:
    losses, parts = await to_thread.run_sync(split, proposal.losses, proposal.request, proposal.at)
    if parts:
        await to_thread.run_sync(host.publish, parts)
    return await _apply(host, [replace(proposal, losses=losses)], patience)


async def _apply(host: Host, requests: Sequence[BaselineEvent], patience: float) -> BaselineChangeList:
    await to_thread.run_sync(host.publish, requests)
    deadline, late = time.monotonic() + patience, QUEUED.format("history")
    outcomes = [
        (one, await wait_for(partial(_receipt, host, one), late, deadline - time.monotonic()))
        for one in requests
    ]
    if refused := [f"{r.case} on {r.hardware}: {_REFUSALS[o.refusal]}" for r, o in outcomes if o.refusal]:
        applied = len(requests) - len(refused)
        raise Refused("; ".join(refused) + (f" ({applied} more went through)" if applied else ""))
    return BaselineChangeList(
        [BaselineChange(r.branch, r.case, r.hardware, o.version, o.changed) for r, o in outcomes]
    )


def _receipt(host: Host, request: BaselineEvent) -> Receipt | None:
    """Wait for the row as well, so that whoever gets the answer can read the change at once."""
    receipt, row = RECEIPTS.get(host.tables, request.request), BASELINES.get(host.tables, request.key)
    return receipt if receipt and (row.version if row else 0) >= receipt.version else None


def _common(caller: Caller, repo: Repo, action: Action, what: str, reason: str) -> dict[str, Any]:
    return {
        "at": time.time(),
        "repo": repo,
        "request": uuid4().hex,
        "action": action,
        "by": caller.name,
        "reason": f"{what}: {reason}" if reason else what,
    }


def _promotable(view: GateView, case: str, hardware: str) -> list[CaseResult]:
    """The command needs no approval. Like a merge, it takes only whole, finite values from the CI's log."""
    results = [one.result for one in view.cases if one.result and one.result.standing != "passed"]
    chosen = [one for one in results if case in ("", one.case) and hardware in ("", one.hardware)]
    if not chosen:
        raise Refused(f"the pull request's head has no {'such ' if case or hardware else ''}changed case")
    for result in chosen:
        name = f"{result.case} on {result.hardware}"
        if result.standing == "too_coarse":
            raise Refused(f"the losses of {name} are rounded; print exact values, or set a tolerance")
        if result.standing not in APPROVABLE:
            raise Refused(f"{name} can never be a baseline ({result.standing}); choose other cases")
        if not result.recording:
            raise Refused(f"the CI's own log has not confirmed {name}; send it with `ingest --trusted`")
        if not result.digest:
            raise Refused(f"the checker printed no values for {name}; import the job's log")
    return chosen
