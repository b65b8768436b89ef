"""Reading TOML, and saying what is wrong with it in TOML's own words."""

import tomllib
from typing import Any

from firstfault.core.errors import InputError


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{source} nests its arrays or tables too deeply") from error
    except ValueError as error:  # not only TOMLDecodeError: `int` refuses thousands of digits
        raise InputError(f"{source} is not valid TOML: {error}") from error


def reworded(error: Exception) -> str:
    """msgspec speaks of objects and fields."""
    reason = str(error).replace("Object contains unknown field", "unknown key")
    return reason.replace("Object missing required field", "missing key").replace("`$.", "`")
