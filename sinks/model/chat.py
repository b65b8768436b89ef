"""A client for OpenAI's Chat Completions API, which most model servers offer."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from firstfault.core.errors import Refused
from firstfault.core.settings.model import ModelSettings
from firstfault.core.settings.section import secret
from firstfault.core.text.decoding import printable, shorten
from firstfault.core.text.redaction import redact_lines
from firstfault.transport.http import HttpClient, failure

SERVICE = "the model's server"


class ChatReply(NamedTuple):
    text: str
    whole: bool  # not cut off, and not filtered


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]


class Chat:
    def __init__(self, settings: ModelSettings, environ: Mapping[str, str]) -> None:
        """Raise `InputError` for a missing key. Nothing is sent yet."""
        self.settings = settings
        self._key = secret(environ, settings.key_env, "model.key_env") if settings.key_env else ""
        self._http = HttpClient(SERVICE, settings.timeout)

    def complete(self, instructions: str, text: str, max_tokens: int) -> ChatReply:
        # No temperature and no response format: each is refused by some model or server.
        response = self._http.request(
            "POST",
            f"{self.settings.url.rstrip('/')}/chat/completions",
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            json={
                "model": self.settings.name,
                "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": text}],
                "max_completion_tokens": max_tokens,
            },
        )
        if not response.is_success:
            said = shorten(printable(" ".join(self._without_key(response.text[:10_000]).split())), 300)
            raise failure(response, f"{SERVICE} answered {response.status_code}: {said}", time.time())
        try:
            choice = msgspec.json.decode(response.content, type=_Completion).choices[0]
        except (msgspec.DecodeError, UnicodeDecodeError, IndexError):
            raise Refused(f"{SERVICE} did not answer with a chat completion; check model.url") from None
        return ChatReply(
            self._without_key(choice.message.content or ""), choice.finish_reason in ("stop", None)
        )

    def _without_key(self, text: str) -> str:
        return "\n".join(redact_lines(text.split("\n"), [self._key] if self._key else [])).strip()
