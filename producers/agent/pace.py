"""When to send text. A chunk costs the pipeline about the same whatever its size, so chatter is gathered."""

import math
from collections.abc import Sequence

ROUTINE_SECONDS = 1.0
ALARMING_SECONDS = 0.15
ENOUGH_BYTES = 64 * 1024
# A word that is missing here only costs its error the rest of a second.
_ALARMING = (b"error", b"exception", b"traceback", b"fail", b"fatal", b"fault", b"abort", b"killed", b"panic")


class Pace:
    """Times count from the last sending, so the first text after a quiet spell does not wait."""

    def __init__(self) -> None:
        self._sent_at = -math.inf
        self._waiting = 0
        self._interval = ROUTINE_SECONDS

    def is_due(self, news: Sequence[bytes], now: float) -> bool:
        """Add to what waits, and say whether to send all of it now."""
        self._waiting += sum(map(len, news))
        if self._waiting < ENOUGH_BYTES:
            text = b"".join(news).lower().replace(b"default", b"")
            if any(word in text for word in _ALARMING):
                self._interval = ALARMING_SECONDS
            if not self._waiting or now < self._sent_at + self._interval:
                return False
        self._sent_at, self._waiting, self._interval = now, 0, ROUTINE_SECONDS
        return True
