"""How often to fetch.

A fetch and the write that follows it cost much the same for one record as for fifty. So while
records come quickly, fetches are spaced out to let them gather. While they come slowly, each is
fetched as soon as it exists.
"""

import math
from typing import Final

BUSY_RATE: Final = 100  # records a second, from which fetches are spaced out
PERIOD_SECONDS: Final = 0.02
_MEMORY_SECONDS: Final = 0.5  # the rate is an average over about this long


class Pace:
    """While records come quickly, it allows each broker one fetch in each period.

    All brokers share the same periods, so that their answers tend to join one batch.
    Times are seconds on any one clock.
    """

    def __init__(self) -> None:
        self._rate = 0.0
        self._rate_at = 0.0
        self._last_period: dict[int, int] = {}  # in which each broker had a fetch

    def note_records(self, count: int, now: float) -> None:
        self._rate = self._rate_by(now) + count / _MEMORY_SECONDS
        self._rate_at = now

    def reserve(self, broker: int, now: float) -> float:
        """Returns how long the broker's next fetch must wait."""
        if self._rate_by(now) < BUSY_RATE:
            return 0.0
        present = int(now / PERIOD_SECONDS)
        period = max(present, self._last_period.get(broker, -1) + 1)
        self._last_period[broker] = period
        return max(0.0, period * PERIOD_SECONDS - now)

    def _rate_by(self, now: float) -> float:
        return self._rate * math.exp((self._rate_at - now) / _MEMORY_SECONDS)
