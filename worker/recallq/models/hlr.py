"""Half-life regression, after Settles and Meeder (Duolingo, 2016)."""

import math
from collections.abc import Sequence
from typing import Any, Final, Literal, NamedTuple, Self

from pydantic import Field

from recallq.compiled import compiled
from recallq.events.event import VIEW
from recallq.models import cards
from recallq.models.cards import DAY, HOUR
from recallq.models.protocol import (
    Answer,
    Asking,
    Floats,
    Formulas,
    History,
    Model,
    State,
    TermState,
)

_PARAMETERS: Final = ("bias", "right", "wrong", "unseen_recall")
_BIAS, _RIGHT, _WRONG, _UNSEEN_RECALL = range(len(_PARAMETERS))

_LOG_HALFLIFE_LIMIT: Final = 20.0  # In log2 days: from a twelfth of a second to 2,900 years.
_WEIGHT_LIMIT: Final = 40.0


class Curve(NamedTuple):
    reviewed_at: float
    halflife: float  # In seconds.
    guess: float
    span: float


@compiled
def halflife(parameters: Floats, rights: float, wrongs: float) -> float:
    """Return a card's half-life in seconds."""
    log_days: float = parameters[_BIAS]
    log_days += parameters[_RIGHT] * math.sqrt(1 + rights)
    log_days += parameters[_WRONG] * math.sqrt(1 + wrongs)
    log_days = min(max(log_days, -_LOG_HALFLIFE_LIMIT), _LOG_HALFLIFE_LIMIT)
    return DAY * math.pow(2.0, log_days)


@compiled
def step(parameters: Floats, state: TermState, answer: Answer) -> None:
    card = state["cards"][answer["direction"]]
    if answer["kind"] != VIEW:
        card["rights"] += answer["score"] * answer["trials"]
        card["wrongs"] += (1 - answer["score"]) * answer["trials"]
    cards.restart_clock(card, answer["at"])


@compiled
def curve(parameters: Floats, state: TermState, question: Asking) -> Curve:
    card = state["cards"][question.direction]
    seconds = halflife(parameters, card["rights"], card["wrongs"])
    guess, span = cards.guess_and_span(card, question, parameters[_UNSEEN_RECALL])
    return Curve(card["reviewed_at"], seconds, guess, span)


@compiled
def recall(parameters: Floats, curve: Curve, at: float) -> float:
    halflives = cards.elapsed(curve.reviewed_at, at) / curve.halflife
    return curve.guess + curve.span * cards.halved(halflives)


class Hlr(Model):
    """Recall halves every 2 ** (bias + right * √(1 + rights) + wrong * √(1 + wrongs)) days."""

    model: Literal["hlr"] = "hlr"
    bias: float = Field(default=0.0, ge=-_WEIGHT_LIMIT, le=_WEIGHT_LIMIT)
    right: float = Field(default=2.0, ge=0, le=_WEIGHT_LIMIT)
    wrong: float = Field(default=-2.0, ge=-_WEIGHT_LIMIT, le=0)
    unseen_recall: float = Field(default=0.5, ge=0, le=1)

    state_dtype = cards.card_state_dtype("rights", "wrongs")
    formulas = Formulas(step, curve, recall)

    def parameter_values(self) -> list[float]:
        return [getattr(self, name) for name in _PARAMETERS]

    def initial(self, term_ids: Sequence[str]) -> State:
        return cards.unmet_cards(self.state_dtype, term_ids)

    def describe(self, state: State, direction: int) -> dict[str, Any]:
        card = state[0]["cards"][direction]
        return {
            "last_review": cards.last_review(card),
            "right": float(card["rights"]),
            "wrong": float(card["wrongs"]),
            "halflife_hours": halflife(self.parameters, card["rights"], card["wrongs"]) / HOUR,
        }

    def fit(self, history: History) -> Self:
        # Only fitting needs SciPy's optimiser, which is slow to import.
        from recallq.models.fitting import Search, fit_parameters, sample

        def fields_at(values: list[float]) -> dict[str, Any]:
            return dict(zip(_PARAMETERS, values, strict=True))

        biases = self.bias, -10, -5, 5, 10
        search = Search(
            starts=[(bias, self.right, self.wrong, self.unseen_recall) for bias in biases],
            low=(-_WEIGHT_LIMIT, 0, -_WEIGHT_LIMIT, 0),
            high=(_WEIGHT_LIMIT, _WEIGHT_LIMIT, 0, 1),
        )
        return fit_parameters(self, fields_at, sample(history), search)
