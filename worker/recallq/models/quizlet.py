"""The four features of Quizlet's Learning Assistant, in a logistic regression.

They are answer history, a forgetting curve, the spacing effect and direction. Both time features
are exponential. Each is a sum over a few fixed time scales, so the fit also chooses the scale.
"""

import math
from typing import Final, Literal, NamedTuple, Self

from recallq.compiled import compiled
from recallq.models.protocol import (
    Answers,
    Asking,
    Floats,
    Formulas,
    History,
    Ints,
    State,
    TermState,
)
from recallq.models.regression import solver, term_state
from recallq.models.regression.base import (
    DIRECTION_WEIGHTS,
    Regression,
    Weight,
    columns_of,
    logistic,
    weighted,
    write_features,
    write_outcome,
)
from recallq.models.regression.term_state import DAY, TRAIT_UNIT, direction_features
from recallq.models.replay import answer_positions, states_before

WEIGHTS: Final = {
    "bias": Weight(precision=0.25),
    "answered": Weight(1.5, precision=1),
    "last_answer": Weight(0.2, low=0.05),
    "last_two_answers": Weight(0.1, low=0.01),
    "last_three_answers": Weight(0.1, low=0.01),
    "answer_trend": Weight(0.3, low=0),
    "forgetting_5m": Weight(-0.4, high=-0.02),
    "forgetting_3h": Weight(-0.4, high=-0.02),
    "forgetting_5d": Weight(-0.4, high=-0.05),
    "forgetting_180d": Weight(-1.0, high=-0.4),
    "spacing_5m": Weight(0.1, low=0),
    "spacing_1d": Weight(0.1, low=0),
    "spacing_30d": Weight(0.1, low=0),
    **DIRECTION_WEIGHTS,
}


class HistoryFeatures(NamedTuple):
    """Each sum of answers holds the one before, so an older answer always counts for less."""

    bias: float
    answered: float
    last_answer: float
    last_two_answers: float
    last_three_answers: float
    answer_trend: float


class ForgettingFeatures(NamedTuple):
    forgetting_5m: float
    forgetting_3h: float
    forgetting_5d: float
    forgetting_180d: float


class SpacingFeatures(NamedTuple):
    spacing_5m: float
    spacing_1d: float
    spacing_30d: float


class Curve(NamedTuple):
    level: float  # The log odds of a right answer before anything is forgotten.
    seen_at: float


# The time scale of each feature, in seconds.
FORGETTING_SCALES: Final = ForgettingFeatures(300.0, 3 * 3600.0, 5 * DAY, 180 * DAY)
SPACING_SCALES: Final = SpacingFeatures(300.0, DAY, 30 * DAY)

# Where each feature is in an example, and its weight in the parameters.
_HISTORY: Final = columns_of(WEIGHTS, HistoryFeatures._fields)
_FORGETTING: Final = columns_of(WEIGHTS, ForgettingFeatures._fields)
_SPACING: Final = columns_of(WEIGHTS, SpacingFeatures._fields)
_DIRECTION: Final = columns_of(WEIGHTS, term_state.DirectionFeatures._fields)


@compiled
def saturation(seconds: float, scale: float) -> float:
    """Rise exponentially from 0 towards 1."""
    return 1 - math.exp(-max(seconds, 0.0) / scale)


@compiled
def history_features(state: TermState) -> HistoryFeatures:
    traits = state["traits"]
    last = traits[term_state.LAST_ANSWER] / TRAIT_UNIT
    second_last = traits[term_state.SECOND_LAST_ANSWER] / TRAIT_UNIT
    third_last = traits[term_state.THIRD_LAST_ANSWER] / TRAIT_UNIT
    return HistoryFeatures(
        bias=1.0,
        answered=traits[term_state.ANSWERED] / TRAIT_UNIT,
        last_answer=last,
        last_two_answers=last + second_last,
        last_three_answers=last + second_last + third_last,
        answer_trend=traits[term_state.ANSWER_TREND] / TRAIT_UNIT,
    )


@compiled
def forgetting_features(elapsed: float) -> ForgettingFeatures:
    return ForgettingFeatures(
        saturation(elapsed, FORGETTING_SCALES.forgetting_5m),
        saturation(elapsed, FORGETTING_SCALES.forgetting_3h),
        saturation(elapsed, FORGETTING_SCALES.forgetting_5d),
        saturation(elapsed, FORGETTING_SCALES.forgetting_180d),
    )


@compiled
def spacing_features(state: TermState) -> SpacingFeatures:
    octaves = state["traits"][term_state.PREVIOUS_GAP] / TRAIT_UNIT * term_state.OCTAVES_PER_UNIT
    previous_gap = term_state.SHORTEST_GAP * (2.0**octaves - 1)
    return SpacingFeatures(
        saturation(previous_gap, SPACING_SCALES.spacing_5m),
        saturation(previous_gap, SPACING_SCALES.spacing_1d),
        saturation(previous_gap, SPACING_SCALES.spacing_30d),
    )


@compiled
def curve(weights: Floats, state: TermState, question: Asking) -> Curve:
    level = weighted(weights, _HISTORY, history_features(state))
    level += weighted(weights, _SPACING, spacing_features(state))
    level += weighted(weights, _DIRECTION, direction_features(state, question.direction))
    return Curve(level, state["seen_at"])


@compiled
def recall(weights: Floats, curve: Curve, at: float) -> float:
    forgetting = weighted(weights, _FORGETTING, forgetting_features(at - curve.seen_at))
    return logistic(curve.level + forgetting)


@compiled
def _write_examples(
    before: State, answers: Answers, chosen: Ints, examples: solver.Examples
) -> None:
    for place, i in enumerate(chosen):
        state, answer, example = before[i], answers[i], examples[place]
        write_features(example, _HISTORY, history_features(state))
        write_features(example, _FORGETTING, forgetting_features(answer["at"] - state["seen_at"]))
        write_features(example, _SPACING, spacing_features(state))
        write_features(example, _DIRECTION, direction_features(state, answer["direction"]))
        write_outcome(example, state, answer["score"])


class Quizlet(Regression):
    model: Literal["quizlet"] = "quizlet"

    assumptions = WEIGHTS
    formulas = Formulas(term_state.step, curve, recall)

    def fit(self, history: History, *, portable: bool = False) -> Self:
        chosen = answer_positions(history)
        examples = self._blank_examples(len(chosen))
        _write_examples(states_before(self, history), history.answers, chosen, examples)
        return self._fitted(examples, portable)
