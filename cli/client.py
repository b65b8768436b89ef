"""How commands talk to a server about one repository."""

import os
from argparse import Namespace
from typing import TypeVar

import httpx

from firstfault.cli.job_flags import destination_from, given, token_from
from firstfault.cli.parser import Parser, add_repository
from firstfault.core.errors import InputError
from firstfault.producers.agent.ci import detect
from firstfault.transport.ingest import ServerClient

T = TypeVar("T")

# Longer than a server waits for a change to be applied.
_TIMEOUT = httpx.Timeout(90.0, connect=5.0)


class Client(ServerClient):
    bad_input = (400, 404, 413)

    def __init__(self, args: Namespace, needs_repo: bool = True) -> None:
        environ, ci = os.environ, detect(os.environ)
        server = destination_from(Namespace(server=given(args, environ, "server"), kafka=""), {}).address
        self._repo = {name: given(args, environ, name) or getattr(ci, name) for name in ("repo", "host")}
        if needs_repo and not self._repo["repo"]:
            raise InputError("the repository is not known; give --repo or set FIRSTFAULT_REPO")
        super().__init__(server, token_from(environ), _TIMEOUT)

    def ask(self, path: str, answer: type[T], body: bytes | None = None, **query: object) -> T:
        return self.read(self.send(path, body, **query), answer)

    def send(self, path: str, body: bytes | None = None, **query: object) -> httpx.Response:
        filled = {name: str(value) for name, value in (self._repo | query).items() if value not in (None, "")}
        return self.request(f"/api/v1/{path}", body, {"Content-Type": "application/octet-stream"}, filled)


def parse_with_client(parser: Parser, needs_repo: bool = True) -> tuple[Namespace, Client]:
    add_repository(parser)
    args = parser.parse()
    return args, Client(args, needs_repo)
