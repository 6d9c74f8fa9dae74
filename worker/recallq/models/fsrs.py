"""FSRS-6, after Jarrett Ye and Open Spaced Repetition, with elapsed time not rounded to days.

As in its papers, `w` holds the weights. Stability is the number of days after which recall is 0.9.
Difficulty runs from 1 to 10, and is 0 before a card's first answer.
"""

import math
from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator

from recallq.compiled import compiled
from recallq.events.event import VIEW
from recallq.models import cards
from recallq.models.cards import DAY, Card
from recallq.models.protocol import (
    PASS_MARK,
    Answer,
    Asking,
    Floats,
    Formulas,
    History,
    Model,
    State,
    TermState,
)

_AGAIN, _HARD, _GOOD, _EASY = 1, 2, 3, 4
_LEAST_STABILITY: Final = 0.001
_MOST_STABILITY: Final = 1e9  # This only keeps a long run of right answers from overflowing.

# The published (default, lowest, highest) of each weight.
_DEFAULTS, _LOWEST, _HIGHEST = zip(
    (0.212, 0.001, 100.0),  # 0 to 3: first stability, by grade
    (1.2931, 0.001, 100.0),
    (2.3065, 0.001, 100.0),
    (8.2956, 0.001, 100.0),
    (6.4133, 1.0, 10.0),  # 4, 5: first difficulty
    (0.8334, 0.001, 4.0),
    (3.0194, 0.001, 4.0),  # 6, 7: next difficulty
    (0.001, 0.001, 0.75),
    (1.8722, 0.0, 4.5),  # 8 to 10: stability after a pass
    (0.1666, 0.0, 0.8),
    (0.796, 0.001, 3.5),
    (1.4835, 0.001, 5.0),  # 11 to 14: stability after a lapse
    (0.0614, 0.001, 0.25),
    (0.2629, 0.001, 0.9),
    (1.6483, 0.0, 4.0),
    (0.6014, 0.0, 1.0),  # 15, 16: factors for Hard and Easy
    (1.8729, 1.0, 6.0),
    (0.5425, 0.0, 2.0),  # 17 to 19: stability within a day
    (0.0912, 0.0, 2.0),
    (0.0658, 0.0, 0.8),
    (0.1542, 0.1, 0.8),  # 20: the forgetting curve's exponent
    strict=True,
)
# The parameters hold two more numbers after the weights.
_UNSEEN_RECALL: Final = len(_DEFAULTS)
_FACTOR: Final = _UNSEEN_RECALL + 1  # It scales time so that recall is 0.9 at the stability.


class Curve(NamedTuple):
    reviewed_at: float
    stability: float
    guess: float
    span: float


@compiled
def retrievability(w: Floats, days: float, stability: float) -> float:
    return math.pow(1 + w[_FACTOR] * days / stability, -w[20])


@compiled
def first_difficulty(w: Floats, grade: int) -> float:
    difficulty: float = w[4] + 1 - math.exp(w[5] * (grade - _AGAIN))
    return difficulty


@compiled
def next_difficulty(w: Floats, difficulty: float, grade: int) -> float:
    damping = (10 - difficulty) / 9
    moved = difficulty + w[6] * (_GOOD - grade) * damping
    reverted: float = w[7] * first_difficulty(w, _EASY) + (1 - w[7]) * moved
    return reverted


@compiled
def same_day_stability(w: Floats, stability: float, grade: int) -> float:
    growth = math.exp(w[17] * (grade - _GOOD + w[18])) * math.pow(stability, -w[19])
    if grade != _AGAIN:
        growth = max(growth, 1.0)
    return stability * growth


@compiled
def stability_after_pass(
    w: Floats, stability: float, difficulty: float, forgotten: float, grade: int
) -> float:
    growth = math.exp(w[8]) * (11 - difficulty)
    growth *= math.pow(stability, -w[9])
    growth *= math.expm1(w[10] * forgotten)
    if grade == _HARD:
        growth *= w[15]
    if grade == _EASY:
        growth *= w[16]
    return stability * (1 + growth)


@compiled
def stability_after_lapse(
    w: Floats, stability: float, difficulty: float, forgotten: float
) -> float:
    kept: float = w[11] * math.pow(difficulty, -w[12])
    kept *= math.pow(stability + 1, w[13]) - 1
    kept *= math.exp(w[14] * forgotten)
    ceiling = stability / math.exp(w[17] * w[18])
    return min(kept, ceiling)


@compiled
def next_stability(
    w: Floats, stability: float, difficulty: float, days: float, grade: int
) -> float:
    if days < 1:
        return same_day_stability(w, stability, grade)
    forgotten = 1 - retrievability(w, days, stability)
    if grade == _AGAIN:
        return stability_after_lapse(w, stability, difficulty, forgotten)
    return stability_after_pass(w, stability, difficulty, forgotten, grade)


@compiled
def grade_of(answer: Answer) -> int:
    """Return the grade given, or else Good for a right answer and Again for a wrong one."""
    if answer["grade"]:
        return int(answer["grade"])
    return _GOOD if answer["score"] >= PASS_MARK else _AGAIN


@compiled
def review(w: Floats, card: Card, grade: int, days: float) -> None:
    if card["difficulty"] == 0:
        stability = w[grade - _AGAIN]
        difficulty = first_difficulty(w, grade)
    else:
        stability = next_stability(w, card["stability"], card["difficulty"], days, grade)
        difficulty = next_difficulty(w, card["difficulty"], grade)
    card["stability"] = min(max(stability, _LEAST_STABILITY), _MOST_STABILITY)
    card["difficulty"] = min(max(difficulty, 1.0), 10.0)


@compiled
def step(w: Floats, state: TermState, answer: Answer) -> None:
    card = state["cards"][answer["direction"]]
    if answer["kind"] != VIEW:
        days = cards.elapsed(card["reviewed_at"], answer["at"]) / DAY
        review(w, card, grade_of(answer), days)
    cards.restart_clock(card, answer["at"])


@compiled
def curve(w: Floats, state: TermState, question: Asking) -> Curve:
    card = state["cards"][question.direction]
    guess, span = cards.guess_and_span(card, question, w[_UNSEEN_RECALL])
    return Curve(card["reviewed_at"], card["stability"], guess, span)


@compiled
def recall(w: Floats, curve: Curve, at: float) -> float:
    days = cards.elapsed(curve.reviewed_at, at) / DAY
    return curve.guess + curve.span * retrievability(w, days, curve.stability)


class Fsrs(Model):
    model: Literal["fsrs"] = "fsrs"
    weights: tuple[float, ...] = Field(
        default=_DEFAULTS, min_length=len(_DEFAULTS), max_length=len(_DEFAULTS)
    )
    unseen_recall: float = Field(default=0.5, ge=0, le=1)

    state_dtype = cards.card_state_dtype("stability", "difficulty")
    formulas = Formulas(step, curve, recall)

    @field_validator("weights")
    @classmethod
    def _within_bounds(cls, weights: tuple[float, ...]) -> tuple[float, ...]:
        for index, weight in enumerate(weights):
            low, high = _LOWEST[index], _HIGHEST[index]
            if not low <= weight <= high:
                raise ValueError(f"weight {index} is {weight:g}, outside {low:g} to {high:g}")
        return weights

    def parameter_values(self) -> list[float]:
        factor = 0.9 ** (-1 / self.weights[20]) - 1
        return [*self.weights, self.unseen_recall, factor]

    def initial(self, term_ids: Sequence[str]) -> State:
        # A card that was only shown fades like one that was missed, then shown.
        return cards.unmet_cards(self.state_dtype, term_ids, stability=self.weights[0])

    def describe(self, state: State, direction: int) -> dict[str, Any]:
        card = state[0]["cards"][direction]
        return {
            "last_review": cards.last_review(card),
            "stability_days": float(card["stability"]),
            "difficulty": float(card["difficulty"]) or None,
        }

    def fit(self, history: History) -> Self:
        from recallq.models.fitting import Search, fit_parameters, sample

        # First stabilities span five orders of magnitude, so the search is over their logs.
        def point(weights: Sequence[float], unseen_recall: float) -> list[float]:
            return [*np.log(weights[:4]), *weights[4:], unseen_recall]

        def fields_at(values: list[float]) -> dict[str, Any]:
            weights = np.clip([*np.exp(values[:4]), *values[4:-1]], _LOWEST, _HIGHEST)
            return {"weights": weights.tolist(), "unseen_recall": values[-1]}

        start = point(self.weights, self.unseen_recall)
        search = Search([start], point(_LOWEST, 0), point(_HIGHEST, 1))
        return fit_parameters(self, fields_at, sample(history), search)
