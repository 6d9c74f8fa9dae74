import random
from contextlib import suppress

import pytest

from recallq.errors import DamagedStateError
from recallq.models.registry import load_model
from recallq.store.encoding import (
    StoredDeck,
    StoredLearner,
    decode_deck,
    decode_learner,
    encode_learners,
    encode_whole,
)
from recallq.store.patches import REPLACE, TRIM, patches_for
from recallq.study.rows import RowFormat
from tests.support.decks import merge_each, new_catalog
from tests.support.events import answer, opening, random_log

ROWS = RowFormat(load_model("bkt"))
ANA = StoredLearner("ana")


def new_deck(events):
    deck = StoredDeck(ANA, new_catalog(), shards=[3], ticket=b"\x01\x00\x01")
    merge_each([(deck, events)], ROWS)
    return deck


def decode(data):
    return decode_deck(ANA, new_catalog(), bytes(data), None)


def contents(deck):
    header = deck.turns, deck.latest_at, deck.opened_at, deck.exam, deck.shards, deck.ticket
    return deck.row_of, deck.rows, deck.events(), deck.folded_by, header


def store(deck, events, data):
    """Merge, then change `data` as Redis would. Returns the number of bytes sent."""
    patches = patches_for([deck], merge_each([(deck, events)], ROWS).changed)
    for offset, patch in zip(patches.offsets, patches.data, strict=True):
        if offset == REPLACE:
            data[:] = patch
        elif offset != TRIM:
            data.extend(bytes(max(offset - len(data), 0)))
            data[offset : offset + len(patch)] = patch
    assert len(data) == deck.capacity
    return sum(map(len, patches.data))


@pytest.mark.parametrize("seed", range(6))
def test_a_patched_deck_reads_back_exactly(seed):
    rng = random.Random(seed)
    events = random_log(rng, 300, terms=rng.choice([3, 200]))
    deck = new_deck([opening(0)])
    store(deck, [], data := bytearray())
    while events:
        size = rng.choice([0, 1, 1, 1, 30])
        store(deck, events[:size], data)
        read = decode(data)
        assert contents(read) == contents(deck)
        deck, events = rng.choice([deck, read]), events[size:]


def test_an_answer_sends_few_bytes_however_long_the_history():
    deck = new_deck([answer(f"t{second % 2000}", second) for second in range(6000)])
    store(deck, [], data := bytearray())
    seconds = range(6000, 7000)
    sent = sum(store(deck, [answer(f"t{second % 2000}", second)], data) for second in seconds)
    assert sent / 1000 < 600


def test_any_string_is_read_or_refused_as_damaged():
    rng = random.Random(0)
    whole = encode_whole(new_deck(random_log(rng, 12, terms=3))).rstrip(b"\0")
    refused = 0
    for _ in range(3000):
        data = bytearray(rng.choice([whole, whole[: rng.randrange(len(whole))], rng.randbytes(40)]))
        for _ in range(rng.randrange(3) if data else 0):
            data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(DamagedStateError):
            deck = decode(data)
            merge_each([(deck, [answer("t1", 0), answer("new", 9000)])], ROWS)
            deck.events()
            continue
        refused += 1
    assert 1000 < refused < 3000


def test_a_learner_reads_back_exactly():
    (record,) = encode_learners([StoredLearner("ana", 5, b"profile")], b"version")
    read = decode_learner("ana", record)
    assert (read.erased_until, read.profile, read.record) == (5, b"profile", record)
