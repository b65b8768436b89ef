"""Errors that callers tell apart. Their messages are shown to users, so each names its cause."""


class InputError(Exception):
    """A file, flag, setting or event is wrong. Trying again cannot help; commands exit with 2."""


class Unavailable(Exception):
    """A service is down, slow or busy. The same call may work later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(Exception):
    """A service answered that it will not do this. The same call would be refused again."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
