"""The styles and scripts that pages load. All come from installed packages."""

import gzip
import re
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import blake2b
from importlib.resources import files

from litestar import Response
from litestar.params import FromPath

from firstfault.server.api.routing import Routes, api_route
from firstfault.server.errors import HttpError
from firstfault.server.requests import AnyRequest

_HOMES = {
    **{file.name: file for file in files("firstfault.server.pages").joinpath("static").iterdir()},
    "plotly.min.js": files("plotly").joinpath("package_data").joinpath("plotly.min.js"),
}
_TYPES = {"css": "text/css", "js": "text/javascript"}


@dataclass(frozen=True)
class Asset:
    name: str
    content: bytes

    @property
    def media_type(self) -> str:
        return _TYPES[self.name.rpartition(".")[2]]

    @cached_property
    def path(self) -> str:
        """It changes with the content, so browsers can keep a copy for good."""
        return f"/static/{self.name}?v={blake2b(self.content, digest_size=6).hexdigest()}"

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.content, compresslevel=4)


@cache
def unwanted_styles() -> list[str]:
    """Return the ids of plotly.js's inline styles for maps. It adds none whose id the page already has."""
    ids = re.findall(rb'createElement\("style"\);\w+\.id="(\w+)"', asset("plotly.min.js").content)
    return [found.decode() for found in ids]


@cache
def asset(name: str) -> Asset:
    return Asset(name, _HOMES[name].read_bytes())


def asset_routes() -> Routes:
    @api_route("GET", "/static/{name:str}", None, include_in_schema=False)
    def static_file(request: AnyRequest, name: FromPath[str]) -> Response[bytes]:
        if name not in _HOMES:
            raise HttpError(404, "there is no such file")
        found = asset(name)
        headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(
                found.gzipped, media_type=found.media_type, headers=headers | {"Content-Encoding": "gzip"}
            )
        return Response(found.content, media_type=found.media_type, headers=headers)

    return [static_file]
