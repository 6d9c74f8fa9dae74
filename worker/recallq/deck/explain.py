"""Every card of one deck, as `rank` sees it."""

from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from recallq import policy
from recallq.deck.identity import standing
from recallq.deck.values import Deck
from recallq.events.event import ANSWER, DIRECTIONS
from recallq.models.protocol import ANSWER_DTYPE, Model, State


class _Card(NamedTuple):
    number: int  # of its term
    direction: int
    state: State  # one row
    run: int
    held_because: str | None


def explain(deck: Deck, model: Model, ability: float, at: float) -> list[dict[str, Any]]:
    """The deck's cards, weakest first: those in play, and those met but no longer in its set."""
    cards = _cards(deck, at)
    if not cards:
        return []
    catalog = deck.catalog
    questions = np.zeros(len(cards), ANSWER_DTYPE)
    questions["at"] = at
    questions["direction"] = [card.direction for card in cards]
    states = np.frombuffer(bytearray().join(card.state.data for card in cards), model.state_dtype)
    difficulties = catalog.terms["difficulty"][[card.number for card in cards]]
    recalls = model.predict(states, questions, np.full(len(cards), ability), difficulties)

    answers = Counter(
        (event.term_id, event.direction)
        for event in standing(deck.log.events())
        if event.kind == ANSWER
    )
    described = []
    for card, recall, difficulty in zip(cards, recalls, difficulties, strict=True):
        term_id = catalog.term_ids[card.number]
        described.append(
            {
                "term_id": term_id,
                "direction": DIRECTIONS[card.direction],
                "answers": answers[term_id, card.direction],
                "recall": float(recall),
                "eligible": card.held_because is None,
                "held_because": card.held_because,
                "run": card.run,
                "difficulty": float(difficulty),
                "state": model.describe(card.state, card.direction),
            }
        )
    return sorted(described, key=itemgetter("recall", "term_id", "direction"))


def _cards(deck: Deck, at: float) -> list[_Card]:
    catalog = deck.catalog
    states, all_progress = deck.state_array(), deck.progress_array()
    verdict = policy.judge(
        all_progress, deck.numbers, deck.turns, deck.is_opened, catalog.terms, catalog.set_size, at
    )
    cards = []
    seen = set()
    for row, number in enumerate(deck.numbers.tolist()):
        progress = all_progress[row]
        in_play = verdict.directions[row]
        if progress["met"]:
            seen.add(number)
        for direction in _directions(in_play | progress["met"]):
            held_because = None if verdict.eligible[row] else "resting"
            if direction not in _directions(in_play):
                held_because = "not in the set"
            run = int(progress["runs"][direction])
            cards.append(_Card(number, direction, states[row : row + 1], run, held_because))

    if verdict.unseen and catalog.definition:
        admitted = set(verdict.admitted.tolist())
        for number in set(catalog.numbers_of(catalog.definition.terms).tolist()) - seen:
            held_because = None if number in admitted else "waiting to be introduced"
            state = catalog.initial_states[number : number + 1]
            for direction in catalog.definition.directions:
                cards.append(_Card(number, direction, state, 0, held_because))
    return cards


def _directions(bits: int) -> list[int]:
    return [direction for direction in range(len(DIRECTIONS)) if bits >> direction & 1]
