"""Logistic regression with bounds on the weights, by Newton's method: in full, or one step."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recallq.models.protocol import Floats

# An example is a row: the features, then the score, then how much the example counts.
Examples = NDArray[np.float32]
OUTCOME_COLUMNS = 2
EXAMPLE_SCORE, EXAMPLE_COUNT = -2, -1

_CHUNK = 1024  # rows that fit in the processor's cache
_MAX_STEPS = 40
_MAX_FIT_STEP = 2.0
_CONVERGED = 0.01  # after a Newton step this small, the error is about its square
_MAX_ACTIVE_SET_ROUNDS = 12


class Prior(NamedTuple):
    """What is believed of each weight without data, and the bounds that no data overrides."""

    centre: Floats
    precision: Floats
    low: Floats
    high: Floats


def logistic(logit: NDArray[Any]) -> Floats:
    """Written with tanh, which cannot overflow."""
    chance: Floats = 0.5 + 0.5 * np.tanh(0.5 * logit)
    return chance


def fit(examples: Examples, prior: Prior, start: Floats) -> Floats:
    """The most probable weights within the bounds, searched for from `start`."""
    weights = best = np.clip(start, prior.low, prior.high)
    least_loss = np.inf
    for _ in range(_MAX_STEPS):
        loss, gradient, curvature = derivatives(examples, weights)
        pull = prior.precision * (prior.centre - weights)
        loss += float(pull @ (prior.centre - weights)) / 2
        if loss > least_loss * (1 + 1e-6):  # the step overshot
            weights = (weights + best) / 2
            continue
        best, least_loss = weights, loss
        curvature += np.diag(prior.precision)
        weights = step(best, gradient + pull, curvature, prior, _MAX_FIT_STEP)
        if np.abs(weights - best).max() < _CONVERGED:
            return weights
    return best


def derivatives(examples: Examples, weights: Floats) -> tuple[float, Floats, Floats]:
    """The log loss, the direction in which it falls, and its curvature."""
    loss, gradient, curvature = 0.0, np.zeros(len(weights)), np.zeros((len(weights),) * 2)
    for start in range(0, len(examples), _CHUNK):
        # Double precision, or rounding would swamp the prior where features are collinear.
        chunk = examples[start : start + _CHUNK].astype(np.float64)
        features = chunk[:, :-OUTCOME_COLUMNS]
        score = chunk[:, EXAMPLE_SCORE]
        count = chunk[:, EXAMPLE_COUNT]
        logit = features @ weights
        chance = logistic(logit)
        softplus = np.maximum(logit, 0) - np.log(np.maximum(chance, 1 - chance))
        loss += count @ (softplus - score * logit)
        gradient += (count * (score - chance)) @ features
        features *= np.sqrt(count * chance * (1 - chance))[:, None]
        curvature += features.T @ features
    return loss, gradient, curvature


def step(
    weights: Floats, gradient: Floats, curvature: Floats, prior: Prior, limit: float
) -> Floats:
    """The weights after a Newton step that keeps to the bounds and moves none past `limit`.

    Clipping a free step would leave the other weights making up for a move that never happened,
    so weights that meet a bound are held there and the rest solved for again.
    """
    low = np.maximum(prior.low, weights - limit)
    high = np.minimum(prior.high, weights + limit)
    scale = curvature.diagonal()
    wanted = weights + gradient / scale
    held = (wanted <= low) & (weights <= low) | (wanted >= high) & (weights >= high)
    moved = np.where(held, np.clip(wanted, low, high), weights)
    for _ in range(_MAX_ACTIVE_SET_ROUNDS):
        free = np.flatnonzero(~held)
        slope = gradient - curvature @ (moved - weights)
        moved[free] += np.linalg.solve(curvature[free][:, free], slope[free])
        wanted = moved + held * (gradient - curvature @ (moved - weights)) / scale
        was_held, held = held, (wanted <= low) | (wanted >= high)
        moved = np.where(held, np.clip(wanted, low, high), moved)
        if (held == was_held).all():
            break
    return moved
