"""The least that must be sent to bring stored decks up to date."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recallq.models.protocol import Ints
from recallq.store.encoding import (
    ROWS_START,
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
    rare, whole = _outline_patches(decks)  # first: a deck that is written whole has no tail left
    places, starts, tails, grown = [], [], [], []
    for place, deck in enumerate(decks):
        if (start := deck.log_end) < deck.log_start + len(deck.log.data):
            places.append(place)
            starts.append(start)
            tails.append(tail := encode_tail(deck))
            if start + len(tail) > deck.capacity:
                deck.capacity = capacity_for(start + len(tail))
                rare += (place, deck.capacity - 1, b"\0"), (place, TRIM, b"")
                grown.append(place)

    rare_places, rare_offsets, rare_data = zip(*rare, strict=True) if rare else ((), (), ())
    deck_of = np.append(changed.place, np.array([*rare_places, *places], int))
    offsets = np.append(ROWS_START + changed.start, np.array([*rare_offsets, *starts], int))
    data = [*changed.data, *rare_data, *tails]
    needed = np.flatnonzero((offsets < 0) | ~np.isin(deck_of, whole))  # not the rows of those
    kept = needed[deck_of[needed].argsort(kind="stable")]
    kept_data = list(map(data.__getitem__, kept.tolist()))
    return Patches(deck_of[kept], offsets[kept].tolist(), kept_data, whole, grown)


def _outline_patches(decks: Sequence[StoredDeck]) -> tuple[list[tuple[int, int, Any]], list[int]]:
    """Each patch's deck, offset and data; and the decks that are replaced or deleted."""
    patches: list[tuple[int, int, Any]] = []
    whole = []
    for place in [place for place, deck in enumerate(decks) if deck.outline_changed]:
        if in_place := encode_outline(deck := decks[place]):
            patches += [(place, *patch) for patch in in_place]
        else:
            whole.append(place)
            patches.append(
                (place, DELETE, b"") if deck.is_empty() else (place, REPLACE, encode_whole(deck))
            )
    return patches, whole
