"""A `python` for scripts, with the trainers already imported: that takes far longer than a training.

`--serve SOCKET` imports them, and forks for each client. `SOCKET SCRIPT ARG...` has such a fork run the
script with the caller's streams, folder and environment.
"""

import json
import os
import runpy
import socket
import socketserver
import sys
import traceback
from importlib import import_module
from pathlib import Path

SLOW = ["transformers.trainer", "transformers.models.gpt2.modeling_gpt2", "lightning", "torch._dynamo"]


class Fork(socketserver.BaseRequestHandler):
    def handle(self):
        message, streams, _, _ = socket.recv_fds(self.request, 1 << 20, 3)
        argv, folder, environment = json.loads(message)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.chdir(folder)
        os.environ.update(environment)
        sys.argv, sys.path[0], status = argv, folder, 0
        try:
            runpy.run_path(argv[0], run_name="__main__")
        except Exception:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        sys.stderr.flush()
        self.request.send(bytes([status]))


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    socket_type = socket.SOCK_SEQPACKET


def serve(address):
    for module in SLOW:
        import_module(module)
    Server(address, Fork).serve_forever()


def run(address, *argv):
    with socket.socket(socket.AF_UNIX, Server.socket_type) as server:
        server.connect(address)
        socket.send_fds(server, [json.dumps([argv, str(Path.cwd()), dict(os.environ)]).encode()], [0, 1, 2])
        return server.recv(1)[0]


if __name__ == "__main__":
    sys.exit(serve(sys.argv[2]) if sys.argv[1] == "--serve" else run(*sys.argv[1:]))
