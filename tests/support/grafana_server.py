"""A stand-in for the folders and dashboards of Grafana's HTTP API. It enforces their documented contract."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import Mount, Route

EDITOR, VIEWER = "token-of-an-editor", "token-of-a-viewer"
_MAX_UID = 40


class Grafana:
    """It is served under /grafana. Under /proxy is a sign-in page, and under /broken a failing server."""

    def __init__(self):
        self.folders = {}
        self.dashboards = {}  # by uid: the folder's uid, the version and the model
        self.provisioned = set()
        api = [
            Route("/folders/{uid}", self._get_folder),
            Route("/folders", self._create_folder, methods=["POST"]),
            Route("/dashboards/db", self._save, methods=["POST"]),
        ]
        routes = [
            Mount("/grafana/api", routes=api),
            Mount("/proxy", HTMLResponse("<h1>Sign in</h1>")),
            Mount("/broken", JSONResponse({"message": "database is locked"}, 500)),
        ]
        self.app = Starlette(routes=routes, exception_handlers={HTTPException: _error})

    async def _get_folder(self, request):
        _check_token(request, EDITOR, VIEWER)
        _require(request.path_params["uid"] in self.folders, 404, "folder not found")
        return JSONResponse(self.folders[request.path_params["uid"]])

    async def _create_folder(self, request):
        body = await _edit(request)
        uid = _identity(body, "folder")
        _require(uid not in self.folders, 409, "a folder with the same uid already exists")
        self.folders[uid] = {"id": len(self.folders) + 1, "uid": uid, "title": body["title"]}
        return JSONResponse(self.folders[uid])

    async def _save(self, request):
        body = await _edit(request)
        model, folder = body.get("dashboard"), body.get("folderUid", "")
        _require(isinstance(model, dict), 400, "bad request data")
        uid = _identity(model, "Dashboard")
        _require(model.get("id") is None, 404, "Dashboard not found")  # an id of some other installation
        _require(not folder or folder in self.folders, 400, "folder not found")
        _require(uid not in self.provisioned, 400, "Cannot save provisioned dashboard")
        _, version, _ = self.dashboards.get(uid, ("", 0, None))
        current = body.get("overwrite") is True or model.get("version", 0) == version
        _require(current, 412, "The dashboard has been changed by someone else")
        self.dashboards[uid] = folder, version + 1, model
        return JSONResponse({"uid": uid, "url": f"/d/{uid}", "status": "success", "version": version + 1})


def _require(condition, status, message):
    if not condition:
        raise HTTPException(status, message)


def _error(request, error):
    return JSONResponse({"message": error.detail}, error.status_code)


def _check_token(request, *allowed):
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    _require(scheme == "Bearer" and token in (EDITOR, VIEWER), 401, "Invalid API key")
    _require(token in allowed, 403, "Access denied")


async def _edit(request):
    _check_token(request, EDITOR)
    _require(request.headers.get("content-type", "").startswith("application/json"), 400, "bad request data")
    return await request.json()


def _identity(body, what):
    _require(body.get("title"), 400, f"{what} title cannot be empty")
    _require(len(uid := body.get("uid") or f"generated-{id(body)}") <= _MAX_UID, 400, "uid too long")
    return uid
