"""Regular expressions that are compiled on first use. One log needs few of the hundreds that there are."""

import re
from functools import cached_property
from typing import Any, AnyStr, cast


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Stand in for `re.compile` in a constant. Call the result's methods: the functions of `re` refuse it."""
    return cast("re.Pattern[AnyStr]", LazyRegex(pattern, flags))


class LazyRegex:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    @cached_property
    def compiled(self) -> re.Pattern[Any]:
        return re.compile(self.pattern, self._flags)

    def __getattr__(self, name: str) -> object:
        """Each method is fetched once, and is an attribute from then on."""
        value = vars(self)[name] = getattr(self.compiled, name)
        return value
