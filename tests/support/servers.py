"""Real `firstfault serve` processes."""

import signal
import subprocess
from contextlib import suppress

import httpx

from tests.support.commands import FIRSTFAULT, LONG_PAUSE, clean_environment, eventually, free_port

# Tests that run in a shell's background inherit an ignored Ctrl-C, and would pass that on to their servers.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# A new client would load the certificates for each look. No connection is kept, since servers get killed.
_http = httpx.Client(verify=False, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


class Server:
    def __init__(self, folder, toml="", env=None, arguments=(), program=FIRSTFAULT):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.env, self.arguments, self.program = folder, env or {}, arguments, program
        self.config = folder / "firstfault.toml"
        self.config.write_text(toml)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        command = [self.program, "serve", "--port", str(self.port), *self.arguments]
        with (self.folder / "output").open("a") as output:
            environment = clean_environment(**self.env)
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=output, stderr=output
            )
        return self

    def ready(self):
        eventually(self._healthy, "the server to start")
        return self

    def _healthy(self):
        assert self.process.poll() is None, self.output()
        with suppress(httpx.TransportError):
            return _http.get(f"{self.url}/healthz").is_success

    def output(self):
        return (self.folder / "output").read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def jobs(self, repo, run):
        response = _http.get(f"{self.url}/api/v1/jobs", params={"repo": repo, "run": run}, timeout=60)
        return [] if response.status_code == 503 else response.raise_for_status().json()["jobs"]

    def settled_jobs(self, repo, run, count=1):
        def settled():
            jobs = self.jobs(repo, run)
            return len(jobs) >= count and all(job["settled"] for job in jobs) and jobs

        return eventually(settled, f"{count} settled jobs in run {run}", timeout=240, pause=LONG_PAUSE)
