import random
import struct

import numpy as np
import pytest

from recallq.deck.erasure import Erasures
from recallq.deck.values import Learner
from recallq.models.registry import load_model
from recallq.store.format import Booked, decode_deck, decode_learner, encode_deck, encode_learner
from tests.support.decks import add, new_deck
from tests.support.events import answer, random_log

BKT = load_model("bkt")
BOOKED = Booked((3,), b"\x01\x00\x01")


class String:
    """A deck's string, changed as Redis would change it."""

    def __init__(self):
        self.data, self.extent = bytearray(), None

    def store(self, deck, booked=BOOKED):
        """Returns the number of bytes sent."""
        new = deck.log.data_after(self.extent.log_size if self.extent else 0)
        offset, patch, self.extent = encode_deck(new, booked, self.extent)
        self.data[offset : offset + len(patch)] = patch
        assert len(self.data) == self.extent.length
        return len(patch)


@pytest.mark.parametrize("seed", range(6))
def test_a_patched_deck_reads_back_exactly(seed):
    rng = random.Random(seed)
    events = random_log(rng, 300, terms=rng.choice([3, 200]))
    deck, string, shards = new_deck(BKT), String(), [0]
    while events:
        size = rng.choice([1, 1, 1, 30])
        deck, events = add(deck, events[:size], BKT).deck, events[size:]
        if rng.random() < 0.05:
            shards.append(len(shards) * 50)
        string.store(deck, booked := Booked(tuple(shards), rng.randbytes(6)))
        read = decode_deck(bytes(string.data))
        assert (read.log, read.booked, read.extent) == (deck.log.data, booked, string.extent)


def test_an_answer_sends_few_bytes_however_long_the_history():
    history = [answer(f"t{second % 2000}", second) for second in range(6000)]
    deck, string = add(new_deck(BKT), history, BKT).deck, String()
    string.store(deck)
    sent = 0
    for second in range(6000, 7000):
        deck = add(deck, [answer(f"t{second % 2000}", second)], BKT).deck
        sent += string.store(deck)
    assert sent / 1000 < 150


def test_a_deck_with_any_byte_altered_or_cut_off_is_refused():
    string = String()
    string.store(add(new_deck(BKT), random_log(random.Random(0), 12, terms=3), BKT).deck)
    whole = bytes(string.data).rstrip(b"\0")
    for place in range(5, len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :],
        ):
            with pytest.raises((ValueError, struct.error)):
                decode_deck(damaged)


def test_a_learner_reads_back_exactly():
    learner = Learner("ana", np.array([1.5, -2]).tobytes(), Erasures(5, latest={3: 9}), 6)
    read = decode_learner("ana", encode_learner(learner, b"version"))
    assert np.frombuffer(read.profile).tolist() == [1.5, -2]
    assert (read.erasures, read.erased_until) == (learner.erasures, 6)


def test_a_profile_that_is_not_finite_starts_afresh():
    value = encode_learner(Learner("ana", np.array([np.nan, 1]).tobytes()), b"version")
    assert len(decode_learner("ana", value).profile) == 0
