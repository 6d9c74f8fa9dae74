"""A deck's queue, and how long it stays true. The loops are compiled for each model."""

import math
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np

from recallq.compiled import compiled, generic
from recallq.deck.values import Deck
from recallq.events.event import FORWARD, MICROSECONDS, REVERSE, WRITTEN
from recallq.models.formulas import curve, recall
from recallq.models.protocol import Asking, Floats, Ints, Model, State
from recallq.policy import Verdict, judge
from recallq.policy.lowest import lowest
from recallq.policy.verdict import BOTH_DIRECTIONS

DUE_BELOW: Final = 0.8  # the recall at which a deck falls due
SOONEST: Final = 0.25  # seconds; no queue is refreshed sooner
FOREVER: Final = 100 * 365 * 86400.0  # seconds

# Each step of a bisection takes the square root of the factor by which its result may be early.
_REFRESH_STEPS: Final = 8
_DUE_STEPS: Final = 13
_ASKED_BEFORE: Final = 2**32  # above any term's order


class Rules(msgspec.Struct, frozen=True, gc=False):
    """How decks are scored."""

    model: Model
    queue_size: int
    tolerance: float  # how far a score may drift before its queue is refreshed
    learn: bool  # whether a learning model rates learners and terms


class Queue(msgspec.Struct, frozen=True, gc=False):
    """A deck's weakest eligible cards, weakest first, and its progress."""

    members: list[str]
    scores: list[float]
    true_for: float  # seconds for which the queue keeps within the tolerance; FOREVER at most
    due_in: float  # seconds until a seen term is below DUE_BELOW; FOREVER if none will be
    unseen: int  # terms, like the next two
    learning: int
    mastered: int


def rank(deck: Deck, rules: Rules, ability: float, now: float, horizon: float = FOREVER) -> Queue:
    """`true_for` is sought no further than `horizon` seconds ahead, which saves a search."""
    catalog = deck.catalog
    cards, scores, true_for, due_in, unseen, learning, mastered = rules.model.specialised(_rank)(
        rules.model.parameters,
        deck.state_array(),
        deck.progress_array(),
        deck.numbers,
        deck.turns,
        deck.is_opened,
        catalog.terms,
        catalog.initial_states,
        catalog.set_size,
        ability,
        float(now),
        float(scoring_time(deck, now)),
        horizon,
        rules.queue_size,
        rules.tolerance,
    )
    members = [catalog.members[card] for card in cards.tolist()]
    return Queue(members, scores.tolist(), true_for, due_in, unseen, learning, mastered)


def scoring_time(deck: Deck, now: float) -> float:
    """The moment for which a deck is scored: its exam while that lies ahead, or else now."""
    return max(deck.exam_at / MICROSECONDS, now)


class Term(NamedTuple):
    """A term that is in play. It counts by the weaker of its one or two cards."""

    number: int
    directions: int
    first_curve: Any  # the forward card's if it has one
    second_curve: Any  # the reverse card's if it has both
    is_seen: bool
    is_eligible: bool
    tiebreak: int


@generic
def _rank(
    parameters: Floats,
    states: State,
    progress: State,
    numbers: Ints,
    turns: int,
    is_opened: bool,
    set_terms: State,
    initial_states: State,
    set_size: int,
    ability: float,
    now: float,
    scored_at: float,
    horizon: float,
    queue_size: int,
    tolerance: float,
) -> tuple[Ints, Floats, float, float, int, int, int]:
    verdict = judge(progress, numbers, turns, is_opened, set_terms, set_size, now)
    terms = _terms_in_play(
        parameters, states, progress, numbers, set_terms, initial_states, ability, verdict
    )

    scores = np.full(len(terms), np.inf)
    tiebreaks = np.empty(len(terms), np.int64)
    for place, term in enumerate(terms):
        tiebreaks[place] = term.tiebreak
        if term.is_eligible:
            scores[place] = _as_score(_weaker_recall(parameters, term, scored_at))
    queued = lowest(scores, tiebreaks, queue_size)

    cards = np.empty(len(queued), np.int64)
    for place, chosen in enumerate(queued):
        term = terms[chosen]
        cards[place] = 2 * term.number + _weaker_direction(parameters, term, scored_at)

    true_for = min(horizon, max(verdict.changes_at - now, SOONEST))
    if scored_at > now:  # Scores for an exam stand until it begins.
        true_for = min(true_for, scored_at - now)
    elif len(queued):
        last_score = scores[queued[-1]]
        true_for = _true_for(parameters, terms, scores, last_score, tolerance, now, true_for)

    due_in = _due_in(parameters, terms, now)
    shown = _for_redis(scores[queued])
    return cards, shown, true_for, due_in, verdict.unseen, verdict.learning, verdict.mastered


@generic
def _terms_in_play(
    parameters: Floats,
    states: State,
    progress: State,
    numbers: Ints,
    set_terms: State,
    initial_states: State,
    ability: float,
    verdict: Verdict,
) -> list[Term]:
    """The seen terms that the set asks, and then the unseen ones that may enter."""
    terms = []
    for row, number in enumerate(numbers):
        directions = verdict.directions[row]
        if not directions:
            continue
        shared = set_terms[number]
        tiebreak = _tiebreak(progress[row]["turn"], shared["order"])
        first, second = _curves(parameters, states[row], directions, ability, shared["difficulty"])
        is_eligible = verdict.eligible[row]
        terms.append(Term(number, directions, first, second, True, is_eligible, tiebreak))

    for number in verdict.admitted:
        shared = set_terms[number]
        directions = shared["directions"]
        state = initial_states[number]
        first, second = _curves(parameters, state, directions, ability, shared["difficulty"])
        tiebreak = _tiebreak(0, shared["order"])
        terms.append(Term(number, directions, first, second, False, True, tiebreak))
    return terms


@generic
def _curves(
    parameters: Floats, state: np.void, directions: int, ability: float, difficulty: float
) -> tuple[Any, Any]:
    """A term's first and second curve. Scores are for a written question."""
    direction = REVERSE if directions == 1 << REVERSE else FORWARD
    first = curve(parameters, state, Asking(direction, WRITTEN, 0, ability, difficulty))
    if directions != BOTH_DIRECTIONS:
        return first, first
    return first, curve(parameters, state, Asking(REVERSE, WRITTEN, 0, ability, difficulty))


@generic
def _weaker_recall(parameters: Floats, term: Term, at: float) -> float:
    weakest = recall(parameters, term.first_curve, at)
    if term.directions == BOTH_DIRECTIONS:
        weakest = min(weakest, recall(parameters, term.second_curve, at))
    return weakest


@generic
def _weaker_direction(parameters: Floats, term: Term, at: float) -> int:
    if term.directions != BOTH_DIRECTIONS:
        return REVERSE if term.directions == 1 << REVERSE else FORWARD
    forward = recall(parameters, term.first_curve, at)
    reverse = recall(parameters, term.second_curve, at)
    return REVERSE if reverse < forward else FORWARD


@generic
def _true_for(
    parameters: Floats,
    terms: list[Term],
    scores: Floats,
    last_score: float,
    tolerance: float,
    now: float,
    limit: float,
) -> float:
    """A queued term may not fall far below its score, nor any other far below the queue's last."""
    for place, term in enumerate(terms):
        if term.is_eligible:
            floor = min(scores[place], last_score) - 0.99 * tolerance
            limit = _time_above(parameters, term, floor, now, limit, _REFRESH_STEPS)
    return limit


@generic
def _due_in(parameters: Floats, terms: list[Term], now: float) -> float:
    for term in terms:
        if term.is_seen and _weaker_recall(parameters, term, now) < DUE_BELOW:
            return 0.0
    due_in = FOREVER
    for term in terms:
        if term.is_seen:
            due_in = _time_above(parameters, term, DUE_BELOW, now, due_in, _DUE_STEPS)
    return due_in


@generic
def _time_above(
    parameters: Floats, term: Term, floor: float, now: float, limit: float, steps: int
) -> float:
    """Seconds, up to `limit`, for which the term's recall stays at or above `floor`.

    Recall never rises, so bisection works. The result errs early, but is not below SOONEST. Every
    search has the same bounds, so the least of several results does not depend on their order.
    """
    if limit <= SOONEST or _weaker_recall(parameters, term, now + limit) >= floor:
        return limit
    low, high = SOONEST, FOREVER
    for _ in range(steps):
        middle = math.sqrt(low * high)
        if _weaker_recall(parameters, term, now + middle) < floor:
            high = middle
        else:
            low = middle
    return low


@compiled
def _tiebreak(turn: int, order: int) -> int:
    """Among equals, terms that were never asked come first, and then those asked longest ago."""
    return _ASKED_BEFORE + turn if turn else order


@compiled
def _as_score(chance: float) -> float:
    """In single precision. It is never NaN, which Redis would refuse half way through a write."""
    return float(np.float32(chance)) if chance <= 1 else 1.0


@compiled
def _for_redis(scores: Floats) -> Floats:
    """Round ascending scores, and part equal ones, which Redis would order alphabetically.

    Redis keeps a small queue's scores as text, so their digits cost it time and memory.
    """
    shown = np.empty(len(scores))
    equals_after = 0
    following = -1.0
    for place in range(len(scores) - 1, -1, -1):
        score = scores[place]
        rounded = np.rint(score * 1e7) / 1e7 if score > 0.001 else score
        equals_after = equals_after + 1 if rounded == following else 0
        shown[place] = rounded * (1 - equals_after * 2.0**-44)
        following = rounded
    return shown
