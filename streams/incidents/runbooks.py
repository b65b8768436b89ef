"""A short runbook for each category, which its pages carry."""

from functools import cache
from importlib.resources import files

import msgspec

from firstfault.core.findings import Words


@cache
def runbooks() -> dict[str, Words]:
    text = files("firstfault.streams.incidents").joinpath("runbooks.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, Words])


def runbook(category: str) -> Words:
    return runbooks().get(category, runbooks()["unknown"])
