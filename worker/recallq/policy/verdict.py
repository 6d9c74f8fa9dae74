"""What a policy is told of a set, and what it answers."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recallq.models.protocol import Bools, Ints

# Directions are given as bits: 1 << FORWARD and 1 << REVERSE.
NOT_IN_SET: Final = 0
BOTH_DIRECTIONS: Final = 3
AS_MET: Final = 4  # the set has no definition, so a deck asks the directions that it has met

# What all decks share of a term. A term's *number* is its place in an array of these.
TERM_DTYPE: Final = np.dtype(
    [
        ("difficulty", "f8"),
        ("order", "u4"),  # breaks ties whatever arrives first: its place in the set, or a hash
        ("directions", "u1"),  # those that the set asks, or AS_MET
    ],
    align=True,
)


class Verdict(NamedTuple):
    directions: NDArray[np.uint8]  # per row, those in play; none if it is unseen or not in the set
    eligible: Bools  # per row
    admitted: Ints  # the numbers of the unseen terms that may enter
    changes_at: float  # when time alone changes any of this, in epoch seconds; may be infinite
    unseen: int  # terms, like the next two
    learning: int
    mastered: int
