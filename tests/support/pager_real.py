"""A real Alertmanager and a real SMTP server, on loopback."""

import asyncio
import email
import email.policy
import ssl
import subprocess
from contextlib import suppress

import httpx
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.commands import eventually, free_port

RESOLVE_TIMEOUT = 4
PASSWORD = "mail-password"


class Alertmanager:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        folder.mkdir()
        (folder / "config.yml").write_text(
            f"global: {{resolve_timeout: {RESOLVE_TIMEOUT}s}}\n"
            "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n"
        )

    def toml(self):
        own = f'urls = ["{self.url}"]\nresend_interval = "1s"\n'
        return f'[[channels]]\nname = "am"\ntype = "alertmanager"\n{own}'

    def start(self):
        flags = ["--config.file=config.yml", "--storage.path=data", "--cluster.listen-address="]
        command = [self.program, *flags, f"--web.listen-address={self.address}", "--log.level=warn"]
        self.process = subprocess.Popen(command, cwd=self.folder)
        eventually(self._ready, "Alertmanager to start")

    def _ready(self):
        assert self.process.poll() is None, "Alertmanager has stopped"
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/-/ready").is_success

    def firing(self):
        return httpx.get(f"{self.url}/api/v2/alerts").raise_for_status().json()

    def close(self):
        self.process.kill()
        self.process.wait()


class MailServer:
    """With TLS it insists on it, and on a password. Each of `faults` replaces one answer."""

    def __init__(self, folder, security):
        self.security, self.messages, self.recipients, self.faults = security, [], [], []
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.ca_file = str(folder / f"{security}-ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        options = {
            "none": {},
            "starttls": {"tls_context": context, "require_starttls": True},
            "tls": {"ssl_context": context, "auth_require_tls": False},
        }[security]
        self.port = free_port()
        self._controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="mail",
            ready_timeout=60,
            authenticator=_login,
            **options,
        )
        self._controller.start()

    def toml(self, more=""):
        login = "" if self.security == "none" else 'user = "ci"\npassword_env = "MAIL_PASSWORD"\n'
        return (
            f'[[channels]]\nname = "mail"\ntype = "email"\nhost = "127.0.0.1"\nport = {self.port}\n'
            f'sender = "ci@example.org"\nsecurity = "{self.security}"\n{login}{more}\n'
        )

    async def handle_DATA(self, server, session, envelope):
        fault = self.faults.pop(0) if self.faults else None
        if self.security != "none" and not session.authenticated:
            return "530 authentication required"
        if fault not in (None, "silence"):
            return fault
        self.recipients += envelope.rcpt_tos
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        if fault:
            await asyncio.Event().wait()
        return "250 queued"

    def close(self):
        self._controller.stop()


def _login(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"ci", PASSWORD.encode()), handled=False)
