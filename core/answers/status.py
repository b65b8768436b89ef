"""What any route may answer, and the smallest answers."""

from typing import Literal

from msgspec import Struct


class ErrorAnswer(Struct):
    error: str


class Accepted(Struct):
    accepted: int


class Health(Struct, omit_defaults=True):
    status: Literal["ok", "stalled", "damaged"]
    stalled: dict[str, str] = {}
    damaged: list[str] = []


class JobToken(Struct):
    token: str
    job_id: str
