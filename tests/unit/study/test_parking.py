import copy
import random

import pytest

from recallq.events.event import TermSet
from recallq.models.registry import load_model
from recallq.study.ranking import Ranker
from recallq.study.rows import RowFormat
from tests.support.decks import merge_each, new_deck
from tests.support.events import START, answer, opening, undo, view

TERMS = tuple(f"t{number}" for number in range(1500))
SETS = {
    "none": None,
    "all seen": TermSet("s", TERMS[5:1200]),
    "some unseen": TermSet("s", TERMS[5:]),
    "two directions": TermSet("s", TERMS[:1200], (0, 1)),
}


def history(rng, age):
    return [
        answer(term, rng.uniform(-age, -age / 2) / (turn + 1), turn or rng.random() < 0.7)
        for term in TERMS[:1200]
        for turn in range(3)
    ]


def next_events(rng, ranking, seconds):
    direction, term = ranking.members[0].split(":")
    asked = answer(term, seconds, rng.random() < 0.75, direction=int(direction == "reverse"))
    roll = rng.random()
    if roll < 0.15:
        return [answer(rng.choice(TERMS), seconds, rng.random() < 0.5)]
    if roll < 0.2:
        return [view(rng.choice(TERMS), seconds)]
    if roll < 0.21:
        return [asked, undo(asked, seconds)]
    return [opening(seconds, exam=seconds + 60)] if roll < 0.22 else [asked]


@pytest.mark.parametrize("definition", SETS)
@pytest.mark.parametrize(
    ("name", "age"), [("adaptive", 1e6), ("ebisu", 1e6), ("ebisu", 1e4), ("bkt", 1e6)]
)
def test_a_large_deck_ranks_the_same_with_its_shortlist_as_without(name, age, definition):
    rng, model = random.Random(0), load_model(name)
    row_format = RowFormat(model)
    ranker = Ranker(row_format, 10, 0.02)
    deck = new_deck(SETS[definition])
    events, seconds, used = history(rng, age), 0, 0
    for _ in range(130):
        merge_each([(deck, events)], row_format)
        before, whole = deck.shortlist, copy.copy(deck)
        whole.shortlist = None
        (ranking,) = ranker.rank([deck], model, START + seconds, in_use=True).each()
        (expected,) = ranker.rank([whole], model, START + seconds).each()
        assert ranking._replace(true_for=0) == expected._replace(true_for=0)
        assert ranking.true_for <= 1.2 * expected.true_for  # the searches differ in their steps
        used += before is not None and deck.shortlist is before
        seconds += rng.choice([0.01, 0.5, 3])
        events = next_events(rng, ranking, seconds)
    assert used > 100
