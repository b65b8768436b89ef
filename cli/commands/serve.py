"""`firstfault serve`: the whole pipeline in one process, or some roles of a cluster."""

import gc
import logging
import os
import resource
import signal
import socket
import sys
from ipaddress import ip_address
from pathlib import Path

from firstfault.cli import pattern_cache
from firstfault.cli.config import add_config_and_data, add_port, load_settings
from firstfault.cli.parser import Parser
from firstfault.core.errors import InputError
from firstfault.core.roles import Role
from firstfault.core.settings.root import Settings
from firstfault.server.hosts import events_folder
from firstfault.transport.embedded.host import check_unused

SHUTDOWN_SECONDS = 10
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's usual minute, so that it is the proxy that hangs up
OBJECTS_BETWEEN_COLLECTIONS = 20_000
OPEN_FILES = 10_240  # every macOS grants so many


def main(parser: Parser) -> None:
    parser.epilog = "With no settings everything is embedded, and only this machine can reach it."
    about = "with Kafka, run only this one; may be repeated"
    parser.add_argument("--role", choices=list(map(str, Role)), action="append", help=about)
    add_port(parser)
    add_config_and_data(parser)
    args = parser.parse()
    settings = load_settings(args.config)
    roles = set(map(Role, args.role or Role))
    _check_roles(roles, settings)
    if settings.kafka is None:
        check_unused(events_folder(args.data))
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("firstfault").setLevel(logging.INFO)
    pattern_cache.install()
    with _listen(settings.server.host, settings.server.port if args.port is None else args.port) as listener:
        _serve(settings, args.data, roles, listener)


def _check_roles(roles: set[Role], settings: Settings) -> None:
    if roles == set(Role):
        return
    if settings.kafka is None:
        raise InputError("--role needs a [kafka] section: the embedded log serves one process only")
    if len(roles & {Role.API, Role.STORE}) == 1 and not settings.clickhouse.url:
        raise InputError("the roles api and store can run apart only when clickhouse.url is set")


def _listen(host: str, port: int) -> socket.socket:
    # Each live job keeps a connection, and shells and systemd allow 1,024 files unless more are asked for.
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(most, OPEN_FILES)), most))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    # Connections inherit this. Without it each answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _tune_interpreter() -> None:
    # Decoding a state makes thousands of objects, and each full collection would walk every module too.
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # An alert passes through several threads, and each may wait this long for the GIL after any call.
    sys.setswitchinterval(0.001)


def _serve(settings: Settings, data: Path, roles: set[Role], listener: socket.socket) -> None:
    import uvicorn

    from firstfault.server.pipeline import running_pipeline

    # Uvicorn raises the signal again once it has stopped. Leaving by an exception lets the roles drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with running_pipeline(settings, data, roles, os.environ) as application:
        _tune_interpreter()
        host, port = listener.getsockname()[:2]
        mode = "on Kafka" if settings.kafka else "embedded"
        print(f"firstfault is listening on {_address(host, port)} ({mode})", flush=True)
        if Role.API in roles:
            here = _address("localhost" if ip_address(host).is_unspecified else host, port)
            print(f"Its pages are at {settings.server.origin or here}/", flush=True)
        # A proxy is trusted by the address it connects from, which its own headers must not replace.
        options = uvicorn.Config(
            application,
            log_config=None,
            proxy_headers=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        uvicorn.Server(options).run([listener])
