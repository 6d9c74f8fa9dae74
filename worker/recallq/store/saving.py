"""Writing each learner's decks, with their queues and statuses, in one atomic step."""

import os
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from recallq.models.protocol import Ints
from recallq.store.connection import Column, Connection, Script, pack_binary
from recallq.store.encoding import VERSION_BYTES, StoredDeck, StoredLearner, encode_learners, pack
from recallq.store.keys import Keys
from recallq.store.patches import Patches, patches_for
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

    def per_learner(self, places: Ints | list[int] | slice = slice(None)) -> Ints:
        """How many of these places in `decks` are each learner's."""
        return np.bincount(self.owners[places], minlength=len(self.learners))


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
    patches = patches_for(batch.decks, changed)

    def arguments(values: Sequence[Any]) -> tuple[Any, ...]:
        # The queues have no bytes in them, so the quicker packer will do.
        return pack_binary(values[:-1]), pack(values[-1]), "1" if announce else "0"

    columns = _keys(keys, batch, patches), _values(batch, patches, rankings, statuses)
    slots = [learner.slot for learner in batch.learners]
    lost = await connection.run_columns(_SAVE, slots, *columns, arguments)
    resized = [batch.decks[place] for place in (*patches.whole, *patches.grown)]
    return Saved([batch.learners[place] for place in lost], resized)


def _keys(keys: Keys, batch: Batch, patches: Patches) -> list[Column]:
    """In the order that the script's header gives."""
    learners, decks, owners = batch
    user_ids = [learner.user_id for learner in learners]
    set_ids = [deck.catalog.set_id for deck in decks]
    learner_keys, *deck_keys = keys.of_decks(user_ids, owners.tolist(), set_ids)
    sets = [keys.sets_of(decks[place].learner.user_id) for place in patches.whole]
    per_deck = batch.per_learner()
    return [
        Column(learner_keys, np.ones(len(learners), int)),
        *(Column(column, per_deck) for column in deck_keys),
        Column(sets, batch.per_learner(patches.whole)),
    ]


def _values(
    batch: Batch, patches: Patches, rankings: Rankings, statuses: list[bytes]
) -> list[Column]:
    """In the order that the script's header gives. The learners get their new records."""
    learners, decks, owners = batch
    expected = [learner.record for learner in learners]
    # The version is random, so that it cannot come round again after a failover.
    records = encode_learners(learners, os.urandom(VERSION_BYTES))
    for learner, record in zip(learners, records, strict=True):
        learner.record = record
    entries: list[Any] = [None] * (2 * len(rankings.scores))
    entries[::2], entries[1::2] = rankings.scores.tolist(), rankings.members.tolist()
    one, per_deck = np.ones(len(learners), int), batch.per_learner()
    per_patch, per_whole = batch.per_learner(patches.deck), batch.per_learner(patches.whole)
    return [
        Column(expected, one),
        Column(records, one),
        Column(per_deck.tolist(), one),
        Column(statuses, per_deck),
        Column(rankings.sizes.tolist(), per_deck),
        Column(np.bincount(patches.deck, minlength=len(decks)).tolist(), per_deck),
        Column(patches.offsets, per_patch),
        Column(patches.data, per_patch),
        Column([decks[place].catalog.set_id for place in patches.whole], per_whole),
        Column(entries, np.bincount(owners, 2 * rankings.sizes, len(learners)).astype(int)),
    ]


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
