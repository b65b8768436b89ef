"""A server of completions, which also answers /status/N with that status."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer

from common import log, start


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/status/"):
            return self.send_error(int(self.path.split("/")[2]))
        answer = complete(self.path)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, format, *args):
        log.info(format, *args)


def complete(prompt):
    return prompt.upper()


config = start()
log.info("loading weights of width %d", config["width"])
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
