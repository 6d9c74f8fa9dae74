"""Every card of one deck, as the ranking sees it."""

from collections import Counter
from operator import itemgetter
from typing import Any

import numpy as np

from recallq.events.event import ANSWER, DIRECTIONS, Event
from recallq.models.protocol import Bools, Model, Questions
from recallq.study.answer_log import standing
from recallq.study.deck import Deck
from recallq.study.rows import RowFormat, take
from recallq.study.scoring import abilities
from recallq.study.terms import Terms, never_met, survey


def explain(deck: Deck, model: Model, at: float, use_profile: bool = True) -> list[dict[str, Any]]:
    """The deck's cards, weakest first: those in play, and those met but no longer in its set."""
    terms, is_eligible = _all_terms(deck, RowFormat(model))
    table = deck.catalog.table
    difficulty = table.difficulty[terms.slot]
    met = terms.rows["progress"]["met"]
    term, direction = np.nonzero((terms.asked | met)[:, None] & [1, 2])
    if not len(term):
        return []
    state = take(terms.rows, term)["state"]
    ability = abilities([deck], model, use_profile).repeat(len(term))
    questions = Questions(direction, ability=ability, difficulty=difficulty[term])
    recall = model.recall(model.curves(state, questions), np.full(len(term), at))
    answers = Counter(_card(event) for event in standing(deck.events()) if event.kind == ANSWER)
    cards = []
    for card in range(len(term)):
        row, side = int(term[card]), int(direction[card])
        term_id, asked = table.names[terms.slot[row]], bool(terms.asked[row] >> side & 1)
        eligible = asked and bool(is_eligible[row])
        cards.append(
            {
                "term_id": term_id,
                "direction": DIRECTIONS[side],
                "answers": answers[term_id, side],
                "recall": float(recall[card]),
                "eligible": eligible,
                "held_because": None if eligible else _reason(asked, bool(met[row])),
                "run": int(terms.rows["progress"]["run"][row, side]),
                "difficulty": float(difficulty[row]),
                "state": model.describe(state[card : card + 1], side),
            }
        )
    return sorted(cards, key=itemgetter("recall", "term_id", "direction"))


def _all_terms(deck: Deck, row_format: RowFormat) -> tuple[Terms, Bools]:
    """With the unseen ones whose turn has not come; and whether each is eligible."""
    surveyed, catalog = survey([deck], row_format), deck.catalog
    terms, waiting = surveyed.terms.then(surveyed.admitted), []
    if surveyed.counts.unseen.item():
        in_play = set(terms.slot[terms.asked != 0].tolist())
        waiting = [name for name in catalog.hardest_first() if catalog.slot_of[name] not in in_play]
    unseen = np.repeat([True, False], [len(surveyed.admitted.deck), len(waiting)])
    terms = terms.then(never_met([deck], {0: waiting}, row_format))
    return terms, np.concatenate([surveyed.eligible, unseen])


def _card(event: Event) -> tuple[str, int]:
    return event.term_id, event.direction


def _reason(asked: bool, met: bool) -> str:
    if not asked:
        return "not in the set"
    return "resting" if met else "waiting to be introduced"
