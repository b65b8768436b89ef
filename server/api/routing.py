"""Decorators that make a function a route of the API."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from anyio import CapacityLimiter, to_thread
from litestar import Response, route
from litestar.di import Provide
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from litestar.openapi.spec import OpenAPIMediaType, Operation, RequestBody
from litestar.types import Method

from firstfault.core.answers.status import ErrorAnswer
from firstfault.core.identity import DEFAULT_HOST, Repo
from firstfault.core.settings.server import Permission
from firstfault.server.api.parameters import RepoHost, RepoName
from firstfault.server.auth.access import Access, CallerRequest
from firstfault.server.errors import http_error
from firstfault.server.requests import AnyRequest

TOKEN = "token"  # the description's name for a Bearer token
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}

Guard = Callable[[AnyRequest], Awaitable[None]]
Routes = list[HTTPRouteHandler]
Decorator = Callable[[Callable[..., Any]], HTTPRouteHandler]

_ERROR = ResponseSpec(ErrorAnswer, generate_examples=False, description="Why it failed")


def reading(access: Access, path: str, dependencies: Mapping[str, Provide] = {}, **options: Any) -> Decorator:
    """GET. The function gets a `repo` that the caller may read."""
    return api_route(
        "GET", path, access.guard, dependencies={**dependencies, **_permitted("read")}, **options
    )


def changing(
    access: Access, path: str, dependencies: Mapping[str, Provide] = {}, **options: Any
) -> Decorator:
    """POST. The function gets a `repo` that the caller administers."""
    return api_route(
        "POST", path, access.guard, dependencies={**dependencies, **_permitted("admin")}, **options
    )


def api_route(
    method: Method, path: str, guard: Guard | None, raw_body: str = "", **options: Any
) -> Decorator:
    """`guard` checks a Bearer token. `raw_body` is the media type of a body that is not parsed for it."""

    @dataclass
    class Described(Operation):
        def __post_init__(self) -> None:
            assert self.responses
            self.responses["default"] = self.responses.pop("400")  # every error has the same form
            if raw_body:
                self.request_body = RequestBody({raw_body: OpenAPIMediaType()}, required=True)

    options.setdefault("status_code", 200)
    if guard:
        # It runs before any parameter or body is read. As one of `guards`, each request would copy the route.
        options |= {"before_request": guard, "security": [{TOKEN: []}]}
    responses = {400: _ERROR}
    return lambda function: route(
        path, http_method=method, responses=responses, operation_class=Described, **options
    )(awaitable(function))


def awaitable(function: Callable[..., Any], threads: CapacityLimiter | None = None) -> Callable[..., Any]:
    """Litestar's own threads would be only a few on a small machine, and one pool for all routes."""

    @wraps(function)
    async def in_thread(**arguments: Any) -> Any:
        return await to_thread.run_sync(partial(function, **arguments), limiter=threads)

    return function if inspect.iscoroutinefunction(function) else in_thread


def error_answer(request: AnyRequest, error: Exception) -> Response[ErrorAnswer]:
    found = http_error(request, error)
    return Response(ErrorAnswer(found.detail), status_code=found.status_code, headers=found.headers)


def _permitted(permission: Permission) -> dict[str, Provide]:
    async def repo(request: CallerRequest, repo_name: RepoName, repo_host: RepoHost = DEFAULT_HOST) -> Repo:
        request.user.require(named := Repo(repo_name, repo_host), permission)
        return named

    return {"repo": Provide(repo)}
