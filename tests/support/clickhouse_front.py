"""ClickHouse's HTTP interface in front of chdb, which is the real engine but cannot listen on a port.

Run as a script: FOLDER PORT [--password TEXT] [--certificate PEM]. It ends when its input closes.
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
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb
import lz4.frame

# What the HTTP interface reads itself. Every other parameter is a setting or a query's value.
TRANSPORT = {"query", "database", "query_id", "session_id", "wait_end_of_query", "client_protocol_version"}
INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?)\s+FORMAT (\w+)\n", re.IGNORECASE)
FORMAT = re.compile(r"\bFORMAT\s+(\w+)\s*$", re.IGNORECASE)


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def execute(folder, parameters, body):
    """Run one request in a session of its own, as the server does."""
    request = parameters["query"].encode() + b"\n" + body if "query" in parameters else body
    values = {name[6:]: value for name, value in parameters.items() if name.startswith("param_")}
    settings = [
        f"{name} = {quoted(value)}"
        for name, value in parameters.items()
        if name not in TRANSPORT and not name.startswith("param_")
    ]
    session = chdb.connect(folder)
    try:
        if settings:
            session.query("SET " + ", ".join(settings))
        if "database" in parameters:
            session.query(f"USE `{parameters['database']}`")
        if insert := INSERT.match(request):
            with tempfile.NamedTemporaryFile(dir=folder) as rows:
                rows.write(request[insert.end() :])
                rows.flush()
                statement, kind = insert[1].decode(), insert[2].decode()
                session.query(f"{statement} FROM INFILE {quoted(rows.name)} FORMAT {kind}")
            return b""
        sql = request.decode()
        named = FORMAT.search(sql)
        return session.query(sql, named[1] if named else "TabSeparated", params=values).bytes() or b""
    finally:
        session.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        url, body = urlsplit(self.path), self.read_body()
        if url.path == "/ping":
            return self.answer(200, b"Ok.\n")
        if not self.signed_in():
            return self.fail(403, "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        try:
            result = execute(self.server.folder, dict(parse_qsl(url.query, keep_blank_values=True)), body)
        except RuntimeError as error:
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
    options = parser.parse_args()
    engine = chdb.connect(options.folder)  # the engine stops when its last session closes
    server = Server(("127.0.0.1", options.port), Handler)
    server.folder, server.password, server.engine = options.folder, options.password, engine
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
