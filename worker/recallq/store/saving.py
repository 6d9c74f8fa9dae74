"""Writing each learner's decks, with their queues and statuses, in one atomic step."""

import os
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from recallq.models.protocol import Ints
from recallq.store.connection import Column, Connection, Script, pack_binary
from recallq.store.encoding import (
    StoredDeck,
    StoredLearner,
    encode_learners,
    pack,
)
from recallq.store.keys import Keys
from recallq.store.patches import patches_for
from recallq.store.status import Status, encode_status
from recallq.study.crossing import FOREVER
from recallq.study.rankings import Rankings
from recallq.study.steps import ChangedRows

_SAVE = Script("save_decks")


class Batch(NamedTuple):
    """Decks, in the order of their learners. A learner may have none."""

    learners: list[StoredLearner]
    decks: list[StoredDeck]
    owners: Ints  # per deck, a position in `learners`


class Saved(NamedTuple):
    lost: list[StoredLearner]  # to a race: nothing of theirs was written
    resized: list[StoredDeck]


async def save(
    connection: Connection,
    keys: Keys,
    batch: Batch,
    changed: ChangedRows,
    rankings: Rankings,
    statuses: list[bytes],
    announce: bool,
) -> Saved:
    """Write the decks, and delete those that are empty. What is in memory of the learners who
    lose a race must be read again."""
    learners, decks, owners = batch
    expected = [learner.record for learner in learners]
    # The version is random, so that it cannot come round again after a failover.
    records = encode_learners(learners, os.urandom(8))
    for learner, record in zip(learners, records, strict=True):
        learner.record = record
    patches = patches_for(decks, changed)
    whole = [decks[place] for place in patches.whole]
    entries: list[Any] = [None] * (2 * len(rankings.scores))
    entries[::2], entries[1::2] = rankings.scores.tolist(), rankings.members.tolist()

    user_ids = [learner.user_id for learner in learners]
    set_ids = [deck.catalog.set_id for deck in decks]
    learner_keys, *deck_keys = keys.of_decks(user_ids, owners.tolist(), set_ids)
    per_deck, per_patch = np.bincount(owners, minlength=len(learners)), owners[patches.deck]
    one, per_patch, per_whole, per_entry = (
        np.ones(len(learners), int),
        np.bincount(per_patch, minlength=len(learners)),
        np.bincount(owners[patches.whole], minlength=len(learners)),
        np.bincount(owners, 2 * rankings.sizes, len(learners)).astype(int),
    )
    key_columns = [
        Column(learner_keys, one),
        *(Column(column, per_deck) for column in deck_keys),
        Column([keys.sets_of(deck.learner.user_id) for deck in whole], per_whole),
    ]
    columns = [
        Column(expected, one),
        Column(records, one),
        Column(per_deck.tolist(), one),
        Column(statuses, per_deck),
        Column(rankings.sizes.tolist(), per_deck),
        Column(np.bincount(patches.deck, minlength=len(decks)).tolist(), per_deck),
        Column(patches.offsets, per_patch),
        Column(patches.data, per_patch),
        Column([deck.catalog.set_id for deck in whole], per_whole),
        Column(entries, per_entry),
    ]

    def arguments(values: Sequence[Any]) -> tuple[Any, ...]:
        # The queues have no bytes in them, so the quicker packer will do.
        return pack_binary(values[:-1]), pack(values[-1]), int(announce)

    lost = await connection.run_columns(_SAVE, key_columns, columns, arguments)
    return Saved([learners[place] for place in lost], whole + [decks[at] for at in patches.grown])


def encode_statuses(
    decks: Sequence[StoredDeck], rankings: Rankings, model_name: str, now: float
) -> list[bytes]:
    now_ms = int(now * 1000)
    _, _, _, _, due_in, unseen, learning, mastered = rankings
    done = (mastered > 0) & (unseen == 0) & (learning == 0)
    due_at = (now_ms + (due_in * 1000).astype(int)).astype(object)
    due_at[due_in >= FOREVER] = None
    now_us = now_ms * 1000
    exam_at = [at // 1000 if (at := deck.exam[1]) > now_us else None for deck in decks]
    progress = (column.tolist() for column in (unseen, learning, mastered, done, due_at))
    recent = [deck.recent for deck in decks]
    statuses = map(Status, recent, repeat(now_ms), repeat(model_name), *progress, exam_at)
    return list(map(encode_status, statuses))
