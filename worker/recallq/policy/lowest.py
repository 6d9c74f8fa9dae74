"""Choosing a few from many without sorting them all."""

import numpy as np

from recallq.compiled import compiled
from recallq.models.protocol import Floats, Ints


@compiled
def lowest(values: Floats, tiebreaks: Ints, count: int) -> Ints:
    """The positions of up to `count` of the lowest finite values, lowest first."""

    def is_before(one: int, other: int) -> bool:
        if values[one] == values[other]:
            return bool(tiebreaks[one] < tiebreaks[other])
        return bool(values[one] < values[other])

    chosen = np.empty(count + 1, np.int64)  # the last place is for one that is pushed out
    size = 0
    for position in range(len(values)):
        if values[position] == np.inf:
            continue
        place = size
        while place > 0 and is_before(position, chosen[place - 1]):
            chosen[place] = chosen[place - 1]
            place -= 1
        chosen[place] = position
        size = min(size + 1, count)
    return chosen[:size]
