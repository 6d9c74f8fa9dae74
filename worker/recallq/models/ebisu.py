"""Ebisu v2, after Ahmed Fasih: a Bayesian belief about each card's recall.

Recall is Beta(alpha, beta) at a certain time after the last review. Every answer moves that time
to the half-life, which leaves alpha equal to beta. beta_decay.py has the mathematics.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from recallq.compiled import compiled
from recallq.events.event import VIEW
from recallq.models import beta_decay, cards
from recallq.models.beta_decay import MAX_SHAPE, MIN_SHAPE, Balanced, Belief, log_gamma_ratio
from recallq.models.cards import HOUR, Card
from recallq.models.protocol import (
    Answer,
    Asking,
    Floats,
    Formulas,
    History,
    Ints,
    Model,
    State,
    TermState,
    guess_rate,
)

_UNSEEN_RECALL: Final = 0  # Its position in the parameters.

# These are in seconds.
_SHORTEST_GAP: Final = 0.001
_SHORTEST_HALFLIFE: Final = 1e-6
_LONGEST_HALFLIFE: Final = 1e15


class Curve(NamedTuple):
    reviewed_at: float
    alpha: float
    beta: float
    time: float
    log_start: float  # The `log_gamma_ratio` before any time has passed.
    guess: float
    span: float


@compiled
def chance_if_forgotten(answer: Answer) -> float:
    """Return the chance of this result from a learner who had forgotten the card."""
    score: float = answer["score"]
    guess = guess_rate(answer["question_type"], answer["choices"])
    if guess == 0:
        return 1 - score
    return guess if score > 0.5 else 1 - guess


@compiled
def posterior(alpha: float, beta: float, gap: float, answer: Answer) -> Balanced:
    """Return the belief after an answer. `gap` is a multiple of the belief's time."""
    score = answer["score"]
    trials = answer["trials"]
    if trials > 1:
        hits = np.rint(score * trials)
        return beta_decay.after_trials(alpha, beta, gap, hits, trials - hits)
    return beta_decay.after_one_trial(Belief(alpha, beta, gap, score, chance_if_forgotten(answer)))


@compiled
def adopt(card: Card, belief: Balanced) -> None:
    """Store a belief whose half-life is a multiple of the card's time."""
    halflife = card["time"] * belief.halflife
    card["alpha"] = belief.shape
    card["beta"] = belief.shape
    card["time"] = min(max(halflife, _SHORTEST_HALFLIFE), _LONGEST_HALFLIFE)


@compiled
def step(parameters: Floats, state: TermState, answer: Answer) -> None:
    card = state["cards"][answer["direction"]]
    if answer["kind"] != VIEW:
        gap = 1.0  # A first answer has no gap of its own, so it is taken at the prior's time.
        if cards.is_met(card):
            seconds = cards.elapsed(card["reviewed_at"], answer["at"])
            gap = max(seconds, _SHORTEST_GAP) / card["time"]
        adopt(card, posterior(card["alpha"], card["beta"], gap, answer))
    cards.restart_clock(card, answer["at"])


@compiled
def curve(parameters: Floats, state: TermState, question: Asking) -> Curve:
    card = state["cards"][question.direction]
    alpha, beta = card["alpha"], card["beta"]
    log_start = log_gamma_ratio(alpha, beta)
    guess, span = cards.guess_and_span(card, question, parameters[_UNSEEN_RECALL])
    return Curve(card["reviewed_at"], alpha, beta, card["time"], log_start, guess, span)


@compiled
def recall(parameters: Floats, curve: Curve, at: float) -> float:
    gap = cards.elapsed(curve.reviewed_at, at) / curve.time
    log_recall = log_gamma_ratio(curve.alpha + gap, curve.beta) - curve.log_start
    return curve.guess + curve.span * math.exp(min(log_recall, 0.0))


Shape = Annotated[float, Field(ge=MIN_SHAPE, le=MAX_SHAPE)]


class Ebisu(Model):
    """The fields are the prior of every card."""

    model: Literal["ebisu"] = "ebisu"
    alpha: Shape = 3.0
    beta: Shape = 3.0
    halflife_hours: float = Field(default=24.0, ge=1e-9, le=1e9)

    state_dtype = cards.card_state_dtype("alpha", "beta", "time")  # The time is in seconds.
    formulas = Formulas(step, curve, recall)

    def parameter_values(self) -> list[float]:
        unseen_recall = self.alpha / (self.alpha + self.beta)
        return [unseen_recall]

    def initial(self, term_ids: Sequence[str]) -> State:
        time = self.halflife_hours * HOUR
        return cards.unmet_cards(
            self.state_dtype, term_ids, alpha=self.alpha, beta=self.beta, time=time
        )

    def describe(self, state: State, direction: int) -> dict[str, Any]:
        card = state[0]["cards"][direction]
        alpha, beta = float(card["alpha"]), float(card["beta"])
        hours = float(card["time"]) / HOUR
        return {
            "last_review": cards.last_review(card),
            "model": [alpha, beta, hours],
            "halflife_hours": hours * beta_decay.time_until(alpha, beta, 0.5),
        }

    def time_until(self, state: State, direction: Ints | int, recall: float = 0.5) -> Floats:
        """Return the seconds from each card's last review until its recall falls to `recall`."""
        if not 0 < recall < 1:
            raise ValueError("recall must be above 0 and below 1")
        seconds = [
            card["time"] * beta_decay.time_until(card["alpha"], card["beta"], recall)
            for card in _cards_of(state, direction)
        ]
        return np.array(seconds)

    def rescale_halflife(self, state: State, direction: Ints | int, scale: float) -> State:
        """Return new states in which each card's half-life is `scale` times as long."""
        if not scale > 0:
            raise ValueError("scale must be above 0")
        rescaled = state.copy()
        for card in _cards_of(rescaled, direction):
            shape, halflife = beta_decay.balanced(card["alpha"], card["beta"])
            adopt(card, Balanced(shape, halflife * scale))
        return rescaled

    def fit(self, history: History) -> Self:
        from recallq.models.fitting import Search, fit_parameters, sample

        def fields_at(logs: list[float]) -> dict[str, Any]:
            alpha, beta, hours = np.exp(logs).tolist()
            return {"alpha": alpha, "beta": beta, "halflife_hours": hours}

        halflives = self.halflife_hours, 0.01, 0.3, 10, 300, 10_000
        search = Search(
            starts=[np.log((self.alpha, self.beta, hours)) for hours in halflives],
            low=np.log((0.2, 0.2, 1e-4)),
            high=np.log((100, 100, 1e6)),
        )
        return fit_parameters(self, fields_at, sample(history), search)


def _cards_of(states: State, direction: Ints | int) -> list[Card]:
    """Return each state's card in the given direction. Writing to one changes its state."""
    directions = np.broadcast_to(direction, len(states))
    return [state["cards"][side] for state, side in zip(states, directions, strict=True)]
