"""The web application: what holds for every route, and their OpenAPI description."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, cast

from litestar import Litestar, Response
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Receive, Scope, Send
from msgspec.json import encode

from firstfault.core.answers.status import ErrorAnswer
from firstfault.server.api.limits import BodyLimits
from firstfault.server.api.routing import TOKEN, error_answer
from firstfault.server.auth.guessing import SlowRefusals
from firstfault.server.requests import AnyRequest, StrictRequest
from firstfault.transport.ingest import MAX_BODY_BYTES

DESCRIPTION_PATH = "/api/v1/openapi.json"
MAX_HEAD_BYTES = 64 * 1024  # Litestar keeps the last thousand addresses and cookies, and uvicorn takes any

ErrorHandler = Callable[[AnyRequest, Exception], Response[Any]]

_BLANK_PARAMETER = re.compile(rb"(^|&)[^&=]*=?(?=&|$)")
_TOO_LONG = ASGIResponse(
    body=encode(ErrorAnswer(f"the address and headers have over {MAX_HEAD_BYTES:,} bytes")), status_code=431
)


def web_app(routes: Sequence[HTTPRouteHandler], not_found: ErrorHandler = error_answer) -> Litestar:
    """`not_found` answers an address that no route has."""
    description = OpenAPIConfig(
        "firstfault",
        version("firstfault"),
        path=DESCRIPTION_PATH,
        render_plugins=[JsonRenderPlugin(path="/")],
        use_handler_docstrings=True,
        components=Components(security_schemes={TOKEN: SecurityScheme("http", scheme="bearer")}),
    )
    app = Litestar(
        routes,
        request_class=StrictRequest,
        request_max_body_size=MAX_BODY_BYTES,
        exception_handlers={Exception: error_answer, NotFoundException: not_found},
        openapi_config=description,
        logging_config=None,
    )
    # Litestar's middleware is made once for each route. These are for all routes together.
    app.asgi_handler = _before_routing(SlowRefusals(BodyLimits(app.asgi_handler)))
    return app


def _before_routing(app: ASGIApp) -> ASGIApp:
    """HEAD is answered as GET is, and a blank parameter, as a form sends it, is one that was left out."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        query = scope["query_string"]
        head = len(scope["raw_path"]) + len(query) + sum(len(value) for _, value in scope["headers"])
        # A copy, since uvicorn reads its own for the method, and keeps it while the connection is idle.
        own = {**scope, "state": {}, "query_string": _BLANK_PARAMETER.sub(b"", query).lstrip(b"&")}
        if own.get("method") == "HEAD":
            own["method"] = "GET"
        await (_TOO_LONG if head > MAX_HEAD_BYTES else app)(cast(Scope, own), receive, send)

    return answer
