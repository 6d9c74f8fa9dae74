"""Items in groups, which are numbered from zero and below 2**31."""

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recallq.models.protocol import Bools, Ints

Item = TypeVar("Item", bound=Hashable)


def distinct(items: list[Item]) -> tuple[list[Item], Ints]:
    """Each item once, in order of appearance, and every item's place among those."""
    if len(set(items)) == len(items):
        return items, np.arange(len(items))
    place: dict[Item, int] = {}
    places = [place.setdefault(item, len(place)) for item in items]
    return list(place), np.array(places, int)


def stable_order(group: Ints) -> Ints:
    """A stable `argsort`, several times faster: NumPy sorts plain numbers with SIMD."""
    keys = group.astype(np.int64) << 32 | np.arange(len(group))
    keys.sort()
    return keys & 2**32 - 1


def earlier_count(group: Ints, counted: Bools | None = None) -> Ints:
    """For each item, how many items of its group come before it: all, or the `counted` ones."""
    order = stable_order(group)
    weight = np.ones(len(group), bool) if counted is None else counted[order]
    grouped = group[order]
    totals = np.bincount(grouped, weight).astype(int)
    counts = np.empty(len(group), int)
    counts[order] = np.cumsum(weight) - weight - (np.cumsum(totals) - totals)[grouped]
    return counts


class Runs:
    """Groups whose items lie end to end, which are several times cheaper to count or spread."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.starts: Ints = sizes.cumsum() - sizes
        self.group = self.spread(np.arange(len(sizes)))  # per item

    def spread(self, per_group: NDArray[Any]) -> NDArray[Any]:
        return per_group.repeat(self.sizes)

    def count(self, marked: Bools) -> Ints:
        counts, filled = np.zeros(len(self.sizes), int), self.sizes > 0
        counts[filled] = np.add.reduceat(marked.view(np.uint8), self.starts[filled], dtype=np.int32)
        return counts

    def items_from(self, firsts: Ints) -> Ints:
        """Per item, its place in its group plus the group's entry in `firsts`."""
        items: Ints = np.arange(len(self.group)) + self.spread(firsts - self.starts)
        return items
