"""Pausing between attempts at a write that keeps losing a race."""

import asyncio
import random
from typing import Final

_FIRST_SECONDS: Final = 0.002
_LONGEST_SECONDS: Final = 0.1


async def back_off(losses: int) -> None:
    """Call it after each loss in a row. The first usually means only that the cache was stale.

    The pause is random, so that two writers who keep meeting fall out of step.
    """
    if losses > 1:
        longest = min(_FIRST_SECONDS * 2 ** min(losses - 2, 10), _LONGEST_SECONDS)
        await asyncio.sleep(random.uniform(longest / 2, longest))
