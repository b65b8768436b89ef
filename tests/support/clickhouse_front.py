"""ClickHouse's HTTP interface in front of chdb, which is the real engine but cannot listen on a port.

Run as a script: FOLDER PORT [--password TEXT] [--certificate PEM] [--version TO_CLAIM].
It ends when its input closes.
"""

import argparse
import base64
import errno
import os
import re
import ssl
import sys
import tempfile
import threading
from contextlib import closing, contextmanager, nullcontext
from email import message_from_bytes
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import chdb
import lz4.frame

from firstfault.core.errors import Unavailable
from firstfault.sinks.clickhouse.embedded import ENGINE_OPTIONS, WriteGuard

# What the HTTP interface reads itself. Every other parameter is a setting or a query's value.
TRANSPORT = {"query", "database", "query_id", "session_id", "wait_end_of_query", "client_protocol_version"}
INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?)\s+FORMAT (\w+)\n", re.IGNORECASE)
FORMAT = re.compile(r"\bFORMAT\s+(\w+)\s*$", re.IGNORECASE)
ONE_SESSION = chdb.__version__.startswith("3.")


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@contextmanager
def own_session(server, settings, values):
    with closing(chdb.connect(server.folder)) as session:
        if settings:
            session.query("SET " + ", ".join(f"{name} = {quoted(value)}" for name, value in settings.items()))
        yield partial(session.query, params=values)


@contextmanager
def only_session(server, settings, values):
    """chdb 3 has one session for all, which takes values as settings, and could never leave `readonly`."""
    settings = {name: value for name, value in settings.items() if name != "readonly"}
    with server.turn:
        for name, value in (settings | {f"param_{name}": value for name, value in values.items()}).items():
            server.engine.query(f"SET {name} = {quoted(value)}")
        try:
            yield server.engine.query
        finally:
            for statement in (*(f"SET {name} = DEFAULT" for name in settings), "USE system"):
                server.engine.query(statement)


def execute(server, parameters, body):
    """Run one request as if in a session of its own, as the server does."""
    request = parameters["query"].encode() + b"\n" + body if "query" in parameters else body
    values = {name[6:]: value for name, value in parameters.items() if name.startswith("param_")}
    settings = {
        name: value
        for name, value in parameters.items()
        if not (name in TRANSPORT or name.startswith("param_"))
    }
    session = only_session if ONE_SESSION else own_session
    with session(server, settings, values) as query:
        if "database" in parameters:
            query(f"USE `{parameters['database']}`")
        if insert := INSERT.match(request):
            with tempfile.NamedTemporaryFile(dir=server.folder) as rows:
                rows.write(request[insert.end() :])
                rows.flush()
                statement, kind = insert[1].decode(), insert[2].decode()
                with nullcontext() if ONE_SESSION else server.guard.confirmed():
                    query(f"{statement} FROM INFILE {quoted(rows.name)} FORMAT {kind}")
            return b""
        sql = request.decode()
        if server.version:
            sql = sql.replace("version()", quoted(server.version))
        named = FORMAT.search(sql)
        return query(sql, named[1] if named else "TabSeparated").bytes() or b""


def form_fields(content_type, body):
    parts = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).get_payload()
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True).decode()
        for part in parts
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        url, body = urlsplit(self.path), self.read_body()
        if url.path == "/ping":
            return self.answer(200, b"Ok.\n")
        if not self.signed_in():
            return self.fail(403, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        parameters = dict(parse_qsl(url.query, keep_blank_values=True))
        if self.headers.get_content_type() == "multipart/form-data":  # the client's way with long values
            parameters, body = parameters | form_fields(self.headers["Content-Type"], body), b""
        try:
            result = execute(self.server, parameters, body)
        except (RuntimeError, Unavailable) as error:
            return self.fail(500, str(error))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            return self.fail(500, f"Code: 243. DB::Exception: {error.strerror}. (NOT_ENOUGH_SPACE)")
        return self.answer(200, result)

    do_GET = do_POST

    def signed_in(self):
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        return given.decode().partition(":")[2] == self.server.password

    def read_body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            pieces = []
            while size := int(self.rfile.readline(), 16):
                pieces.append(self.rfile.read(size))
                self.rfile.readline()
            self.rfile.readline()
            body = b"".join(pieces)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") != "lz4":
            return body
        frames = []
        while body:
            frame, used = lz4.frame.decompress(body, return_bytes_read=True)
            frames.append(frame)
            body = body[used:]
        return b"".join(frames)

    def fail(self, status, message):
        code = re.search(r"Code: (\d+)", message)
        self.answer(status, message.encode(), {"X-ClickHouse-Exception-Code": code[1]} if code else {})

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    turn = threading.Lock()

    def handle_error(self, request, address):
        """Clients get killed."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("port", type=int)
    parser.add_argument("--password", default="")
    parser.add_argument("--certificate")
    parser.add_argument("--version", default="")
    options = parser.parse_args()
    # The engine stops when its last session closes.
    engine = chdb.connect(options.folder + ("" if ONE_SESSION else f"?{urlencode(ENGINE_OPTIONS)}"))
    server = Server(("127.0.0.1", options.port), Handler)
    server.folder, server.password, server.engine = options.folder, options.password, engine
    server.version = options.version
    if not ONE_SESSION:  # a real server reports a write that fails, and chdb does not
        server.guard = WriteGuard(lambda sql: str(engine.query(sql, "TabSeparated")).splitlines())
        server.guard.start()
    if options.certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
