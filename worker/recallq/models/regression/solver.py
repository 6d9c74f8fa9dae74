"""Logistic regression with bounds on the weights, by Newton's method: in full, or one step."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recallq.models.protocol import Floats

# An example is a row: the features, then the score, then how much the example counts.
Examples = NDArray[np.float32]
OUTCOME_COLUMNS = 2
EXAMPLE_SCORE, EXAMPLE_COUNT = -2, -1

_CHUNK = 1024  # So many examples fit in the processor's cache.
_MAX_STEPS = 40
_MAX_FIT_STEP = 2.0
_CONVERGED = 0.01  # After a Newton step this small, the error is about its square.
_LOSS_ROUNDING = 1e-6  # A loss that rises by less than this share has not risen.
_MAX_ACTIVE_SET_ROUNDS = 12


class Prior(NamedTuple):
    """What is believed of each weight without data, and the bounds that no data overrides."""

    centre: Floats
    precision: Floats
    low: Floats
    high: Floats


def logistic(logit: NDArray[Any]) -> Floats:
    """Return the chance for each log odds. It is written with tanh, which cannot overflow."""
    chance: Floats = 0.5 + 0.5 * np.tanh(0.5 * logit)
    return chance


def fit(examples: Examples, prior: Prior, start: Floats) -> Floats:
    """Return the most probable weights within the bounds, searching from `start`."""
    weights = np.clip(start, prior.low, prior.high)
    best = weights
    least_loss = np.inf
    for _ in range(_MAX_STEPS):
        loss, gradient, curvature = derivatives(examples, weights)
        towards_centre = prior.centre - weights
        pull = prior.precision * towards_centre
        loss += float(pull @ towards_centre) / 2
        has_overshot = loss > least_loss * (1 + _LOSS_ROUNDING)
        if has_overshot:
            weights = (weights + best) / 2
            continue

        best, least_loss = weights, loss
        curvature += np.diag(prior.precision)
        weights = step(best, gradient + pull, curvature, prior, _MAX_FIT_STEP)
        if np.abs(weights - best).max() < _CONVERGED:
            return weights
    return best


def derivatives(examples: Examples, weights: Floats) -> tuple[float, Floats, Floats]:
    """Return the log loss, the direction in which it falls, and its curvature."""
    size = len(weights)
    loss = 0.0
    gradient = np.zeros(size)
    curvature = np.zeros((size, size))
    for start in range(0, len(examples), _CHUNK):
        # In single precision, rounding would swamp the prior where features are collinear.
        chunk = examples[start : start + _CHUNK].astype(np.float64)
        features = chunk[:, :-OUTCOME_COLUMNS]
        score = chunk[:, EXAMPLE_SCORE]
        count = chunk[:, EXAMPLE_COUNT]

        logit = features @ weights
        chance = logistic(logit)
        likelier = np.maximum(chance, 1 - chance)
        softplus = np.maximum(logit, 0) - np.log(likelier)  # It is log(1 + exp(logit)).
        loss += count @ (softplus - score * logit)
        gradient += (count * (score - chance)) @ features
        information = count * chance * (1 - chance)
        features *= np.sqrt(information)[:, None]
        curvature += features.T @ features
    return loss, gradient, curvature


def step(
    weights: Floats, gradient: Floats, curvature: Floats, prior: Prior, limit: float
) -> Floats:
    """Return the weights after a Newton step that keeps to the bounds and moves none past `limit`.

    Clipping a free step would leave the other weights making up for a move that never happened,
    so weights that meet a bound are held there and the rest solved for again.
    """
    low = np.maximum(prior.low, weights - limit)
    high = np.minimum(prior.high, weights + limit)
    scale = curvature.diagonal()

    def gradient_at(point: Floats) -> Floats:
        return gradient - curvature @ (point - weights)

    wanted = weights + gradient / scale
    pressed_down = (weights <= low) & (wanted <= low)
    pressed_up = (weights >= high) & (wanted >= high)
    held = pressed_down | pressed_up
    moved = np.where(held, np.clip(wanted, low, high), weights)
    for _ in range(_MAX_ACTIVE_SET_ROUNDS):
        free = np.flatnonzero(~held)
        moved[free] += np.linalg.solve(curvature[free][:, free], gradient_at(moved)[free])

        # A held weight is let go if the gradient now pulls it away from its bound.
        wanted = moved + held * gradient_at(moved) / scale
        was_held = held
        held = (wanted <= low) | (wanted >= high)
        moved = np.where(held, np.clip(wanted, low, high), moved)
        if np.array_equal(held, was_held):
            break
    return moved
