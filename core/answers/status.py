"""What any route may answer, and the smallest answers."""

from typing import Literal

from msgspec import Struct


class ErrorAnswer(Struct):
    error: str


class Accepted(Struct, omit_defaults=True):
    accepted: int
    gather_seconds: int = 0  # for which a busy server asks a runner to gather its routine text


class Health(Struct, omit_defaults=True):
    status: Literal["ok", "stalled", "damaged"]
    stalled: dict[str, str] = {}
    damaged: list[str] = []


class JobToken(Struct):
    token: str
    job_id: str
