"""A logistic regression over the shared term state, with weights that have names and bounds.

A model's features come in groups, each a NamedTuple whose fields are named after their weights.
`weighted` sums a group for serving, and `write_features` copies it into an example for training.
"""

import json
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, ClassVar, Final, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from recallq.compiled import compiled
from recallq.models.protocol import Floats, History, Ints, Model, State, TermState
from recallq.models.regression import solver, term_state
from recallq.models.regression.solver import EXAMPLE_COUNT, EXAMPLE_SCORE
from recallq.models.regression.term_state import ANSWERED

Example = NDArray[np.floating[Any]]  # One row of `solver.Examples`.

MAX_WEIGHT: Final = 10.0
# First answers share weights with repeats, and it is repeats that a queue mostly ranks.
_FIRST_ANSWER_COUNTS: Final = 0.3


class Weight(NamedTuple):
    """What is assumed of one weight. The bounds hold in files, in fits and while learning."""

    centre: float = 0.0
    low: float = -MAX_WEIGHT
    high: float = MAX_WEIGHT
    precision: float = 16.0  # Of the prior, which is then as firm as about 80 answers.
    portable: bool = True  # Whether it means the same on another platform.


DIRECTION_WEIGHTS: Final = {
    "trend_this_direction": Weight(0.3, low=0.02),
    "only_asked_other_direction": Weight(-0.4, high=-0.1),
    "reverse": Weight(portable=False),
}


class Regression(Model):
    """The weights omitted from a model file are the shipped ones."""

    weights: dict[str, float] = Field(default={}, validate_default=True)

    state_dtype = term_state.STATE_DTYPE
    assumptions: ClassVar[Mapping[str, Weight]]  # In the order of the weight vector.

    @field_validator("weights")
    @classmethod
    def _complete_and_check(cls, given: dict[str, float]) -> dict[str, float]:
        if unknown := given.keys() - cls.assumptions.keys():
            raise ValueError(f"there is no weight named {min(unknown)!r}")
        values = _shipped_weights(cls.model_fields["model"].default) | given
        weights = {}
        for name, assumed in cls.assumptions.items():
            weights[name] = values.get(name, assumed.centre)
            if not assumed.low <= weights[name] <= assumed.high:
                raise ValueError(f"{name} must be from {assumed.low:g} to {assumed.high:g}")
        return weights

    @abstractmethod
    def fit(self, history: History, *, portable: bool = False) -> Self:
        """Return this model fitted to `history`, whatever its weights were.

        A `portable` fit is for use on other platforms: it keeps nothing about particular terms,
        directions or question types.
        """

    @classmethod
    def mean_of(cls, fits: Sequence[Self]) -> Self:
        mean = np.mean([fit._vector() for fit in fits], axis=0)
        return fits[0]._with_vector(_readable(mean))

    def parameter_values(self) -> list[float]:
        return list(self.weights.values())

    def initial(self, term_ids: Sequence[str]) -> State:
        return term_state.initial(len(term_ids))

    def describe(self, state: State, direction: int) -> dict[str, Any]:
        return term_state.describe(state[0], direction)

    def _vector(self) -> Floats:
        return np.array(list(self.weights.values()))

    def _with_vector(self, vector: Floats) -> Self:
        weights = dict(zip(self.assumptions, vector.tolist(), strict=True))
        return self.model_copy(update={"weights": weights})

    def _blank_examples(self, count: int) -> solver.Examples:
        return np.zeros((count, len(self.assumptions) + solver.OUTCOME_COLUMNS), np.float32)

    def _fitted(
        self, examples: solver.Examples, portable: bool = False, start: Floats | None = None
    ) -> Self:
        prior = prior_of(self.assumptions, portable)
        vector = solver.fit(examples, prior, prior.centre if start is None else start)
        return self._with_vector(_readable(vector))


def prior_of(assumptions: Mapping[str, Weight], portable: bool = False) -> solver.Prior:
    """In a `portable` prior, the weights that are not portable are held at their centres."""
    centre, low, high, precision, is_portable = np.array(list(assumptions.values())).T
    if portable:
        low = np.where(is_portable, low, centre)
        high = np.where(is_portable, high, centre)
    return solver.Prior(centre, precision, low, high)


def columns_of(assumptions: Mapping[str, Weight], names: Iterable[str]) -> Ints:
    """Return the position of each named weight, which is also its feature's in an example."""
    order = list(assumptions)
    return np.array([order.index(name) for name in names])


@compiled
def logistic(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@compiled
def weighted(weights: Floats, columns: Ints, features: Sequence[float] | Floats) -> float:
    """Return the sum of each feature times the weight in its column."""
    total = 0.0
    for i in range(len(features)):
        total += weights[columns[i]] * features[i]
    return total


@compiled
def write_features(example: Example, columns: Ints, features: Sequence[float] | Floats) -> None:
    for i in range(len(features)):
        example[columns[i]] = features[i]


@compiled
def write_outcome(example: Example, before: TermState, score: float) -> None:
    example[EXAMPLE_SCORE] = score
    example[EXAMPLE_COUNT] = 1.0 if before["traits"][ANSWERED] else _FIRST_ANSWER_COUNTS


def _readable(weights: Floats) -> Floats:
    return weights.round(4) + 0.0  # Adding turns -0.0 into 0.0.


def _shipped_weights(model: str) -> dict[str, float]:
    path = files(__package__) / "shipped" / f"{model}.json"
    weights: dict[str, float] = json.loads(path.read_bytes())["weights"]
    return weights
