import random

import pytest

from recallq.deck.rank import FOREVER, SOONEST
from recallq.events.event import TermSet
from recallq.models.registry import MODEL_NAMES, load_model
from tests.support.decks import add, cards_of, new_deck, queue_of
from tests.support.events import answer, opening, random_log, view
from tests.support.promises import worst_error

TOLERANCE = 0.02
EBISU = load_model("ebisu")


def deck_of(events, model=EBISU, terms=None, directions=(0,)):
    deck = new_deck(model, terms and TermSet("s", tuple(terms), directions))
    return add(deck, events, model).deck


def rank(deck, seconds, model=EBISU):
    return queue_of(deck, model, seconds, size=5, tolerance=TOLERANCE)


def error_at(deck, queue, seconds, model):
    entries = list(zip(queue.members, queue.scores, strict=True))
    return worst_error(entries, cards_of(deck, model, seconds), size=5)


def random_deck(seed, model):
    rng = random.Random(seed)
    events = [event for event in random_log(rng, 80, terms=20) if not event.exam_at]
    terms = [f"t{number}" for number in range(3, 30)] if seed % 2 else None
    return deck_of(events, model, terms, rng.choice([(0,), (0, 1)]))


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("seed", range(4))
def test_a_queue_is_true_until_its_refresh_and_not_for_much_longer(name, seed):
    model = load_model(name)
    deck, now, refreshes = random_deck(seed, model), 5000, 0
    while now < 365 * 86400:
        queue = rank(deck, now, model)
        assert error_at(deck, queue, now, model) < 1e-6
        if queue.true_for > SOONEST:
            assert error_at(deck, queue, now + queue.true_for, model) <= TOLERANCE
        if queue.true_for < FOREVER:
            assert error_at(deck, queue, now + 1.25 * queue.true_for, model) > 0.98 * TOLERANCE
        now, refreshes = now + queue.true_for, refreshes + 1
    assert refreshes < 150


def test_equal_scores_keep_the_order_of_the_set_in_redis():
    queue = rank(deck_of([opening(0)], terms="zyxwv"), 1)
    assert queue.members == [f"forward:{term}" for term in "zyxwv"]
    assert queue.scores == sorted(set(queue.scores)) == pytest.approx([0.5] * 5, abs=1e-7)


def test_the_weaker_direction_is_asked():
    events = [answer("a", 0, True), answer("a", 1, False, direction=1)]
    queue = rank(deck_of(events, terms="a", directions=(0, 1)), 86400)
    assert queue.members == ["reverse:a"]


def test_cards_are_scored_for_an_exam_until_it_passes():
    events = [answer(term, second, second % 2) for second, term in enumerate("abcdef")]
    plain, with_exam = deck_of(events), deck_of([*events, opening(9, exam=90000), opening(20)])
    before, after = rank(with_exam, 100), rank(with_exam, 99000)
    assert before.scores == rank(plain, 90000).scores
    assert before.true_for == pytest.approx(89900)
    assert after == rank(plain, 99000)


def test_a_deck_falls_due_when_a_term_drops_below_four_fifths():
    deck = deck_of([answer("a", 0), answer("b", 1, False), view("c", 2)], terms="abcd")
    queue = rank(deck, 10)
    cards = cards_of(deck, EBISU, 10 + queue.due_in)
    assert min(card["recall"] for card in cards if card["term_id"] != "d") == pytest.approx(
        0.8, abs=0.001
    )
    assert rank(deck, 10**6).due_in == 0
    assert rank(deck_of([opening(0)], terms="ab"), 10).due_in == FOREVER
