"""Ebisu's mathematics: a Beta belief about recall p at time 1, where recall at time t is p**t.

Times here are multiples of the belief's own time. To *rebalance* a belief is to move it to its
half-life, where Beta(shape, shape) has the same mean and variance. The result is a `Balanced`.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from recallq.compiled import compiled
from recallq.models.protocol import Floats

MIN_SHAPE: Final = 0.1
MAX_SHAPE: Final = 1e5  # The variance of a sharper belief is lost in rounding.

_LOG_2: Final = math.log(2)
_NARROWEST_STEP: Final = 1e-4  # It is relative, and balances rounding against curvature.

_SOLVER_REACH: Final = 80.0  # In log time, on either side of the first estimate.
_SOLVER_TOLERANCE: Final = 1e-6  # On the last step. The error left is about its 1.6th power.
_SOLVER_STEPS: Final = 60  # Four are usual.
_USUAL_SLOPE: Final = 0.9

_GRID_POINTS: Final = 128
_GRID_ROUNDS: Final = 4
_WIDEST_GRID: Final = (-90.0, 20.0)  # In log(-log p).
_NEGLIGIBLE: Final = 30.0  # In log density, below the peak.


class Balanced(NamedTuple):
    shape: float
    halflife: float


class Belief(NamedTuple):
    """Beta(alpha, beta), times the likelihood of one result at time `gap`.

    The likelihood is given by the result's chance had the learner recalled the card, and had they
    forgotten it. Equal chances say nothing, and leave the plain Beta.
    """

    alpha: float
    beta: float
    gap: float
    if_recalled: float
    if_forgotten: float


class Grid(NamedTuple):
    """A belief as weights on some values of -log p, which is the rate of forgetting."""

    rates: Floats
    weights: Floats


@compiled
def log_gamma_ratio(x: float, beta: float) -> float:
    """Return log(Γ(x) / Γ(x + beta)) - beta. At alpha + t, that is log E[p**t] plus a constant.

    It is Stirling's series at x + 4, and is good to 3e-9. A difference of log-gammas would
    cancel at large x.
    """
    low = x + 4
    high = x + beta + 4
    ratio = math.log(_rising_factorial(x + beta) / _rising_factorial(x))
    ratio += _stirling_tail(low) - _stirling_tail(high)
    ratio -= (low - 0.5) * math.log1p(beta / low)
    ratio -= beta * math.log(high)
    return ratio


@compiled
def _rising_factorial(x: float) -> float:
    """Return Γ(x + 4) / Γ(x)."""
    return x * (x + 1) * (x + 2) * (x + 3)


@compiled
def _stirling_tail(x: float) -> float:
    """Return log Γ(x) - ((x - 1/2) log x - x + log √(2π))."""
    y = 1 / x
    return (1 / 12) * y - (1 / 360) * y**3 + (1 / 1260) * y**5 - (1 / 1680) * y**7


@compiled
def rough_halflife(alpha: float, beta: float) -> float:
    """It takes -log p to be Gamma distributed, which is within a few percent for usual beliefs."""
    return max(alpha + (beta - 1) / 2, alpha / 2) * math.expm1(_LOG_2 / beta)


@compiled
def time_until(alpha: float, beta: float, recall: float) -> float:
    """Return the time at which the expected recall of Beta(alpha, beta) falls to `recall`."""
    belief = _plain(alpha, beta)
    start = _log_moment(belief, None, 0.0)
    return _solve(belief, None, start, -math.log(recall), rough_halflife(alpha, beta))


@compiled
def balanced(alpha: float, beta: float) -> Balanced:
    return _rebalance(_plain(alpha, beta), None, rough_halflife(alpha, beta))


@compiled
def after_one_trial(belief: Belief) -> Balanced:
    alpha, beta, gap, if_recalled, if_forgotten = belief
    if if_forgotten == 0:
        return balanced(alpha + gap, beta)  # A sure hit multiplies the density by p**gap.
    if if_recalled == 0:
        # An early miss is much like adding one to beta, which gives the solver a better start.
        beta += math.pow(2.0, -gap / rough_halflife(alpha, beta))
    return _rebalance(belief, None, rough_halflife(alpha, beta))


@compiled
def after_trials(alpha: float, beta: float, gap: float, hits: float, misses: float) -> Balanced:
    """Apply the binomial update, at a cost that does not depend on the number of trials.

    Its closed form is an alternating sum that cancels to noise, so misses are integrated instead.
    """
    alpha += gap * hits
    if misses == 0:
        return balanced(alpha, beta)
    grid = _grid_after_misses(alpha, beta, gap, misses)
    total_weight = 0.0
    total_rate = 0.0
    for i in range(_GRID_POINTS):
        total_weight += grid.weights[i]
        total_rate += grid.weights[i] * grid.rates[i]
    mean_rate = total_rate / total_weight
    return _rebalance(_plain(alpha, beta), grid, _LOG_2 / mean_rate)


@compiled
def _plain(alpha: float, beta: float) -> Belief:
    return Belief(alpha, beta, 0.0, 1.0, 1.0)


@compiled
def _log_moment(belief: Belief, grid: Grid | None, time: float) -> float:
    """Return log E[p**time] plus a constant. A grid, if there is one, stands for the belief."""
    if grid is not None:
        moment = 0.0
        for i in range(_GRID_POINTS):
            moment += grid.weights[i] * math.exp(-grid.rates[i] * time)
        return math.log(moment)

    x = belief.alpha + time
    of_prior = log_gamma_ratio(x, belief.beta)
    if belief.if_recalled == belief.if_forgotten:
        return of_prior
    log_recall = _log_recall(x, belief.beta, belief.gap, of_prior)
    likelihood = belief.if_recalled * math.exp(log_recall)
    likelihood -= belief.if_forgotten * math.expm1(log_recall)
    return of_prior + math.log(likelihood)


@compiled
def _log_recall(alpha: float, beta: float, gap: float, start: float) -> float:
    """Return log E[p**gap] under Beta(alpha, beta), whose `log_gamma_ratio` is `start`.

    Over a tiny gap the difference would cancel to nothing, so it is scaled down from a wider
    interval with the same centre.
    """
    width = _NARROWEST_STEP * alpha
    if gap >= width:
        return log_gamma_ratio(alpha + gap, beta) - start
    left = alpha - (width - gap) / 2
    drop = log_gamma_ratio(left + width, beta) - log_gamma_ratio(left, beta)
    return drop * gap / width


@compiled
def _grid_after_misses(alpha: float, beta: float, gap: float, misses: float) -> Grid:
    """Return a grid, even in log(-log p), that has closed in on the posterior's one peak."""
    rates = np.empty(_GRID_POINTS)
    log_density = np.empty(_GRID_POINTS)
    low, high = _WIDEST_GRID
    for _ in range(_GRID_ROUNDS):
        spacing = (high - low) / (_GRID_POINTS - 1)
        peak = -math.inf
        for i in range(_GRID_POINTS):
            log_rate = low + i * spacing
            rates[i] = math.exp(log_rate)
            log_density[i] = log_rate - alpha * rates[i]
            log_density[i] += (beta - 1) * _log_forgotten(rates[i])
            log_density[i] += misses * _log_forgotten(gap * rates[i])
            peak = max(peak, log_density[i])
        first, last = _span_above(log_density, peak - _NEGLIGIBLE)
        high = low + (last + 1) * spacing
        low = low + (first - 1) * spacing

    weights = np.empty(_GRID_POINTS)
    for i in range(_GRID_POINTS):
        weights[i] = math.exp(log_density[i] - peak)
    return Grid(rates, weights)


@compiled
def _log_forgotten(decay: float) -> float:
    """Return log(1 - recall), where recall is exp(-decay)."""
    return math.log(-math.expm1(-decay))


@compiled
def _span_above(values: Floats, floor: float) -> tuple[int, int]:
    """Return the first and the last position whose value is above `floor`."""
    first = len(values)
    last = -1
    for i in range(len(values)):
        if values[i] > floor:
            first = min(first, i)
            last = i
    return first, last


@compiled
def _rebalance(belief: Belief, grid: Grid | None, estimate: float) -> Balanced:
    start = _log_moment(belief, grid, 0.0)
    halflife = _solve(belief, grid, start, _LOG_2, estimate)
    mean_square = math.exp(_log_moment(belief, grid, 2 * halflife) - start)
    # Beta(shape, shape) has the mean 1/2 and the variance 1 / (8 * (shape + 1/2)).
    variance = max(mean_square - 0.25, 0.125 / (MAX_SHAPE + 0.5))
    shape = 0.125 / variance - 0.5
    return Balanced(max(shape, MIN_SHAPE), halflife)


@compiled
def _solve(belief: Belief, grid: Grid | None, start: float, drop: float, estimate: float) -> float:
    """Return the time at which the log moment has fallen by `drop` from `start`.

    On log-log axes its fall is nearly a line, with a slope in (0, 1], so secant steps converge
    quickly. A step that leaves the bracket is replaced by bisection.
    """
    last = math.log(estimate)
    low = last - _SOLVER_REACH
    high = last + _SOLVER_REACH
    last_error = _log_excess(start - _log_moment(belief, grid, estimate), drop)
    guess = min(last - last_error / _USUAL_SLOPE, high)
    for _ in range(_SOLVER_STEPS):
        error = _log_excess(start - _log_moment(belief, grid, math.exp(guess)), drop)
        if error < 0:
            low = guess
        if error > 0:
            high = guess
        slope = _bounded_slope(error - last_error, guess - last)
        last, last_error = guess, error
        guess -= error / slope
        if not low <= guess <= high:
            guess = (low + high) / 2
        if abs(guess - last) <= _SOLVER_TOLERANCE:
            break
    return math.exp(guess)


@compiled
def _log_excess(fallen: float, drop: float) -> float:
    """Rounding can leave no fall at a tiny time, or a NaN. Both count as far too early."""
    share = fallen / drop
    return math.log(share if share > 1e-30 else 1e-30)


@compiled
def _bounded_slope(rise: float, run: float) -> float:
    """The slope of 0 / 0, at an exact solution, counts as the flattest."""
    slope = rise / run
    return min(slope, 1.0) if slope > 1e-3 else 1e-3
