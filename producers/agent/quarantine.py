"""Asks the server whether the quarantine covers a command that has failed."""

import time
from collections.abc import Sequence

from firstfault.core.errors import InputError, Refused, Unavailable
from firstfault.core.events import codec
from firstfault.core.events.covers import CoverAsked
from firstfault.core.identity import Job, Stream
from firstfault.core.quarantine import Cover
from firstfault.core.text.decoding import printable
from firstfault.producers.agent.scripts import why_unfinished
from firstfault.transport.ingest import COVER_PATH, COVER_SECONDS, ServerClient


def ask_for_cover(
    server: str, token: str | None, job: Job, console: Stream, command: Sequence[str]
) -> tuple[bool, str]:
    """Return whether it may exit with 0, and why."""
    if doubt := why_unfinished(command):
        return False, doubt
    body = codec.encode(CoverAsked(at=time.time(), job=job, stream=console))
    try:
        client = ServerClient(server, token, COVER_SECONDS)
        response = client.request(COVER_PATH, body, {"Content-Type": "application/octet-stream"})
        cover = client.read(response, Cover)
    except (InputError, Refused, Unavailable) as error:
        return False, str(error)
    if cover.stream != console.id:
        return False, "the server's answer is about another command"
    return cover.covered, printable(cover.reason)
