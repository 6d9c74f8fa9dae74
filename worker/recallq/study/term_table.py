"""The terms of every set in memory, as columns, so that a batch of decks reads them in one step."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recallq.events.event import DIRECTIONS
from recallq.models.protocol import Ints

NOT_IN_SET = 0
AS_MET = 4  # the set has no definition, so a deck asks the directions that it has met


class TermTable:
    """A term of a set has a slot, which indexes the columns. They are replaced as they grow."""

    def __init__(self) -> None:
        self.names: list[str] = []
        # A bit for each direction to ask, or NOT_IN_SET, or AS_MET.
        self.asked = np.zeros(0, np.uint8)
        # Breaks ties whatever the order of arrival: the place in the set, or a hash of the id.
        self.order = np.zeros(0, np.uint32)
        self.difficulty = np.zeros(0)
        self.evidence = np.zeros((0, 2))
        self.unshared = np.zeros((0, 2))  # the part of the evidence that other replicas lack
        # Queue members by direction, each made when it is first needed.
        self._members = np.zeros((0, 2), object)
        self._has_member = np.zeros((0, 2), bool)
        self._free: list[int] = []  # all zero
        self._released: list[int] = []

    def allocate(self, names: Sequence[str]) -> list[int]:
        """A blank slot for each of one or more terms."""
        if len(self._free) < len(names):
            self._make_room(len(names))
        slots = self._free[: -len(names) - 1 : -1]
        del self._free[-len(names) :]
        for slot, name in zip(slots, names, strict=True):
            self.names[slot] = name
        return slots

    def release(self, slots: Iterable[int]) -> None:
        """Safe at any moment, so a finaliser may call it."""
        self._released += slots

    def members(self, slot: Ints, direction: Ints) -> NDArray[Any]:
        """Each card's name in a queue."""
        cards = 2 * slot + direction
        members, made = self._members.reshape(-1), self._has_member.reshape(-1)
        if len(new := cards[~made.take(cards)]):
            members[new] = [f"{DIRECTIONS[at & 1]}:{self.names[at >> 1]}" for at in new.tolist()]
            made[new] = True
        return members.take(cards)

    def _make_room(self, wanted: int) -> None:
        released, self._released = self._released, []
        size = len(self.names)
        more = 0 if len(released) >= wanted else max(wanted, size // 2, 256)
        for name, column in list(vars(self).items()):
            if isinstance(column, np.ndarray):
                column[released] = 0
                if more:
                    blank = np.zeros((more, *column.shape[1:]), column.dtype)
                    setattr(self, name, np.concatenate([column, blank]))
        self.names += [""] * more
        self._free += [*reversed(range(size, size + more)), *released]
