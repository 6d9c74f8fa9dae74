"""What ranking gives: queues, and what is known of their decks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recallq.models.groups import Runs
from recallq.models.protocol import Floats, Ints


class Ranking(NamedTuple):
    """One deck's, weakest first."""

    members: list[str]
    scores: list[float]
    true_for: float
    due_in: float
    unseen: int
    learning: int
    mastered: int


class Rankings(NamedTuple):
    """Many decks', as columns."""

    # Deck by deck, strongest first: in that order Redis places each at a glance.
    members: NDArray[Any]
    scores: Floats
    # Per deck:
    sizes: Ints
    true_for: Floats  # seconds until the scores must be refreshed
    due_in: Floats  # seconds until a term that was seen falls due; FOREVER if none does
    unseen: Ints
    learning: Ints
    mastered: Ints

    def each(self) -> Iterator[Ranking]:
        members, scores, sizes, *others = (column.tolist() for column in self)
        start = 0
        for size, *values in zip(sizes, *others, strict=True):
            queue = slice(start, start := start + size)
            yield Ranking(members[queue][::-1], scores[queue][::-1], *values)

    def only(self, decks: Ints) -> "Rankings":
        entries = Runs(self.sizes[decks]).items_from(Runs(self.sizes).starts[decks])
        others: Any = (column[decks] for column in self[2:])
        return Rankings(self.members[entries], self.scores[entries], *others)


def in_order(parts: Sequence[tuple[Ints, Rankings]]) -> Rankings:
    """Join the rankings of the decks at some places, and of those at others."""
    places, rankings = zip(*parts, strict=True)
    if len(rankings) == 1:
        return parts[0][1]
    joined = Rankings(*map(np.concatenate, zip(*rankings, strict=True)))
    return joined.only(np.concatenate(places).argsort())
