"""The least that must be sent to bring stored decks up to date."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recallq.models.protocol import Ints
from recallq.store.encoding import Patch, StoredDeck, encode_outline, encode_tail, encode_whole
from recallq.study.steps import ChangedRows

REPLACE, DELETE = -1, -2  # in place of an offset


class Patches(NamedTuple):
    """Deck by deck."""

    deck: Ints
    offsets: list[int]
    data: list[Any]
    whole: list[int]  # the decks whose one patch replaces or deletes them


def patches_for(decks: Sequence[StoredDeck], changed: ChangedRows) -> Patches:
    places: list[int] = []
    patches: list[Patch] = []
    whole = []
    for place, deck in enumerate(decks):
        if not deck.outline_changed and (tail := encode_tail(deck)):
            places.append(place)
            patches.append(tail)
        elif deck.outline_changed and (some := encode_outline(deck)):
            places += [place] * len(some)
            patches += some
        else:
            whole.append(place)
            places.append(place)
            patches.append((DELETE, b"") if deck.is_empty() else (REPLACE, encode_whole(deck)))
    offsets, data = zip(*patches, strict=True) if patches else ((), ())

    is_patched = np.ones(len(decks), bool)
    is_patched[whole] = False
    deck_of = np.concatenate([changed.place, np.array(places, int)])
    kept = np.flatnonzero(np.append(is_patched[changed.place], np.ones(len(places), bool)))
    kept = kept[deck_of[kept].argsort(kind="stable")]
    return Patches(
        deck_of[kept],
        np.append(changed.start, np.array(offsets, int))[kept].tolist(),
        list(map([*changed.data, *data].__getitem__, kept.tolist())),
        whole,
    )
