"""Fitting a few bounded parameters by replaying histories through the model that serves."""

from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import least_squares

from recallq.events.event import ANSWER
from recallq.models.protocol import Floats, History, Ints, Model
from recallq.models.replay import earlier_count, states_before

_SAMPLE_SIZE: Final = 30_000  # In answers.
_LONGEST_HISTORY: Final = 200  # So that a few long histories cannot fill the sample.
_LEAST_CHANCE: Final = 0.001  # It bounds what one surprise can cost.
_MOST_STEPS: Final = 30

M = TypeVar("M", bound=Model)


class Search(NamedTuple):
    """Where to look. A normal prior about the first start keeps a small log from overfitting."""

    starts: Sequence[ArrayLike]  # The search continues from the best of these.
    low: ArrayLike
    high: ArrayLike
    spread: float = 0.25  # The prior's standard deviation, as a share of high - low.


def sample(history: History, size: int = _SAMPLE_SIZE) -> History:
    """Return about `size` answers: random histories, each from its start, and always the same."""
    is_early = earlier_count(history.row) < _LONGEST_HISTORY
    lengths = np.minimum(np.bincount(history.row), _LONGEST_HISTORY)
    shuffled = np.random.default_rng(0).permutation(len(lengths))
    chosen = shuffled[np.cumsum(lengths[shuffled]) <= size]
    return history.subset(is_early & np.isin(history.row, chosen))


def changed(model: M, fields: dict[str, Any]) -> M:
    """Return a validated copy of `model` with these fields."""
    return model.model_validate(model.model_dump() | fields)


def fit_parameters(
    model: M,
    fields_at: Callable[[list[float]], dict[str, Any]],
    history: History,
    search: Search,
    group: Ints | None = None,
) -> M:
    """Return `model` with the fields that give the least log loss.

    `fields_at` turns the values that are searched for into fields. An empty history gives those
    of the first start.

    With `group`, one index per answer, the parameters are equal blocks, one per group, and a block
    affects only its own answers. All blocks then cost as many replays as one.
    """
    low = np.asarray(search.low, float)
    high = np.asarray(search.high, float)

    # A point holds each parameter as a share of the way from `low` to `high`.
    def point_of(values: ArrayLike) -> Floats:
        shares: Floats = (np.asarray(values) - low) / (high - low)
        return shares.clip(0, 1)

    def model_at(point: Floats) -> M:
        values = np.clip(low + point * (high - low), low, high)
        return changed(model, fields_at(values.tolist()))

    def residuals(point: Floats) -> Floats:
        from_prior = (point - point_of(search.starts[0])) / search.spread
        return np.concatenate((_errors(model_at(point), history), from_prior))

    # The solver's first step is as long as its start, so it works on [1, 2], away from zero.
    def shifted_residuals(shifted: Floats) -> Floats:
        return residuals(shifted - 1)

    starts = [point_of(start) for start in search.starts]
    best_start = min(starts, key=lambda point: np.square(residuals(point)).sum())
    found = least_squares(
        shifted_residuals,
        best_start + 1,
        bounds=(1, 2),
        jac_sparsity=None if group is None else _block_pattern(group, len(low)),
        diff_step=np.full(len(low), 1e-6),
        ftol=1e-4,
        max_nfev=_MOST_STEPS,
    )
    return model_at(found.x - 1)


def _errors(model: Model, history: History) -> Floats:
    """Return each answer's error, of which half the square is its log loss. A view's is zero."""
    answers = history.answers
    average = np.zeros(len(answers))
    before = states_before(model, history)
    recall = model.predict(before, answers, ability=average, difficulty=average)
    chance = _LEAST_CHANCE + (1 - 2 * _LEAST_CHANCE) * recall
    score = answers["score"]
    loss = -score * np.log(chance) - (1 - score) * np.log1p(-chance)
    return np.where(answers["kind"] == ANSWER, np.sqrt(2 * loss), 0.0)


def _block_pattern(group: Ints, parameters: int) -> sparse.csr_array:
    """Mark what each residual depends on: its group's block for an answer, one for the prior."""
    groups = int(group.max()) + 1
    one_block = np.ones((1, parameters // groups))
    of_groups = sparse.kron(sparse.eye_array(groups), one_block, "csr")
    of_prior = sparse.eye_array(parameters)
    return sparse.csr_array(sparse.vstack((of_groups[group], of_prior)))
