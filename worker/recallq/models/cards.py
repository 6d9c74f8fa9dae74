"""What the models share in which a term's two directions are independent cards.

Each card keeps its own clock. A view only restarts that clock.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from recallq.compiled import compiled
from recallq.events.event import DIRECTIONS
from recallq.events.times import to_iso
from recallq.models.protocol import Asking, State, guess_rate

Card = np.void  # It is `state["cards"][direction]`.

HOUR: Final = 3600.0  # In seconds.
DAY: Final = 86400.0
NEVER: Final = math.inf  # The review time of a card not yet met, so that no time elapses for it.
_MOST_HALVINGS: Final = 1000.0  # More would underflow, which is slow.


def card_state_dtype(*fields: str) -> np.dtype[np.void]:
    """Return the dtype of a state whose `cards` each have `reviewed_at` and these floats."""
    card = np.dtype([(name, np.float64) for name in ("reviewed_at", *fields)])
    return np.dtype([("cards", card, len(DIRECTIONS))])


def unmet_cards(dtype: np.dtype[np.void], term_ids: Sequence[str], **fields: ArrayLike) -> State:
    """Return the states of terms not yet met.

    Each field is given as one value, or as one for each term. Those left out are zero.
    """
    states = np.zeros(len(term_ids), dtype)
    for name, values in {"reviewed_at": NEVER, **fields}.items():
        states["cards"][name].T[:] = values
    return states


def last_review(card: Card) -> str | None:
    """Return the time of the last answer or view in ISO 8601, or None if there was none."""
    if card["reviewed_at"] == NEVER:
        return None
    return to_iso(datetime.fromtimestamp(card["reviewed_at"], UTC))


@compiled
def is_met(card: Card) -> bool:
    reviewed_at: float = card["reviewed_at"]
    return reviewed_at != NEVER


@compiled
def elapsed(reviewed_at: float, at: float) -> float:
    """Return the seconds since a review. They are 0 before it, and for a card not yet met."""
    return max(at - reviewed_at, 0.0)


@compiled
def restart_clock(card: Card, at: float) -> None:
    """A card's clock never runs backwards."""
    if not is_met(card) or at > card["reviewed_at"]:
        card["reviewed_at"] = at


@compiled
def guess_and_span(card: Card, question: Asking, unseen_recall: float) -> tuple[float, float]:
    """Return the chance of a lucky guess, and what a fresh memory adds to that chance."""
    guess = guess_rate(question.question_type, question.choices)
    fresh_recall = 1.0 if is_met(card) else unseen_recall
    return guess, (1 - guess) * fresh_recall


@compiled
def halved(halflives: float) -> float:
    """Return the share that is left after so many half-lives."""
    share: float = 2.0 ** -min(halflives, _MOST_HALVINGS)
    return share
