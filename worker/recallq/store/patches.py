"""The least that must be sent to bring stored decks up to date."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recallq.models.protocol import Ints
from recallq.store.encoding import (
    Patch,
    StoredDeck,
    capacity_for,
    encode_outline,
    encode_tail,
    encode_whole,
)
from recallq.study.steps import ChangedRows

# In place of an offset. Redis doubles the memory of a string that grows, until it is trimmed.
REPLACE, DELETE, TRIM = -1, -2, -3


class Patches(NamedTuple):
    """Deck by deck."""

    deck: Ints
    offsets: list[int]
    data: list[Any]
    whole: list[int]  # the decks whose one patch replaces or deletes them
    grown: list[int]  # the others whose strings become longer


def patches_for(decks: Sequence[StoredDeck], changed: ChangedRows) -> Patches:
    """The decks then count as stored: if the write fails, drop them."""
    more: list[tuple[int, Patch]] = []  # beside rows and tails
    whole = []
    for place in [place for place, deck in enumerate(decks) if deck.outline_changed]:
        if (names := encode_outline(deck := decks[place])) is None:
            whole.append(place)
            more.append(
                (place, (DELETE, b"") if deck.is_empty() else (REPLACE, encode_whole(deck)))
            )
        else:
            more += [(place, patch) for patch in names]

    is_patched = np.ones(len(decks), bool)
    is_patched[whole] = False
    places, grown = np.flatnonzero(is_patched).tolist(), []
    patched = list(map(decks.__getitem__, places))
    tails = list(map(encode_tail, patched))
    for place, deck, (start, tail) in zip(places, patched, tails, strict=True):
        if start + len(tail) > deck.capacity:
            deck.capacity = capacity_for(start + len(tail))
            more += (place, (deck.capacity - 1, b"\0")), (place, (TRIM, b""))
            grown.append(place)

    others = [patch for _, patch in more] + tails
    offsets, data = zip(*others, strict=True) if others else ((), ())
    deck_of = np.append(changed.place, np.array([place for place, _ in more] + places, int))
    kept = np.flatnonzero(np.append(is_patched[changed.place], np.ones(len(others), bool)))
    kept = kept[deck_of[kept].argsort(kind="stable")]
    return Patches(
        deck_of[kept],
        np.append(changed.start, np.array(offsets, int))[kept].tolist(),
        list(map([*changed.data, *data].__getitem__, kept.tolist())),
        whole,
        grown,
    )
