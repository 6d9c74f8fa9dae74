"""Improving weights from a stream: one bounded Newton step per batch.

Earlier answers are remembered as the curvature that they gave the loss, so the result stays close
to a full fit, whatever the size of the batches.
"""

from typing import NamedTuple, Self

import numpy as np

from recallq.errors import RecallqError
from recallq.models.protocol import Floats
from recallq.models.regression import solver

_ANSWERS_PER_STEP = 1000
_MAX_STEP = 1.0

# Platforms change, so the weights rest on the latest third of all answers, within these limits.
_MEMORY_SHARE = 1 / 3
_LEAST_MEMORY = 700
_MOST_MEMORY = 100_000
_BIAS_DRIFT = 0.5  # The variance that the first weight gains in one memory's worth of answers.


class Experience(NamedTuple):
    """What the optimiser keeps. Its values are plain, so that models stay comparable."""

    answers: int
    precision: bytes  # A square matrix, which says how firmly those answers hold the weights.

    @classmethod
    def none(cls, prior: solver.Prior) -> Self:
        return cls(0, np.diag(prior.precision).tobytes())


def learn(
    weights: Floats, experience: Experience, examples: solver.Examples, prior: solver.Prior
) -> tuple[Floats, Experience]:
    """Return the weights and the experience after these examples, which are oldest first."""
    answers = experience.answers
    precision = np.frombuffer(experience.precision).reshape(len(weights), -1)
    for start in range(0, len(examples), _ANSWERS_PER_STEP):
        some = examples[start : start + _ANSWERS_PER_STEP]
        counts = some[:, solver.EXAMPLE_COUNT]
        count = float(counts.sum())
        if not count:
            continue
        answers += int(np.count_nonzero(counts))
        memory = min(_LEAST_MEMORY + _MEMORY_SHARE * answers, _MOST_MEMORY)
        _, gradient, curvature = solver.derivatives(some, weights)
        precision = _loosened(precision, count / memory, prior) + curvature
        weights = solver.step(weights, gradient, precision, prior, _MAX_STEP)
    return weights, Experience(answers, precision.tobytes())


def pack(weights: Floats, experience: Experience) -> bytes:
    """Return the bytes that Redis holds: the weights, the answers and the precision, as doubles."""
    return np.append(weights, experience.answers).tobytes() + experience.precision


def unpack(packed: bytes, size: int) -> tuple[Floats, Experience]:
    """Undo `pack` for `size` weights. Raises RecallqError if the bytes hold another number."""
    if len(packed) != 8 * (size + 1 + size * size):
        raise RecallqError("The learned weights belong to another version of the model.")
    numbers = np.frombuffer(packed, count=size + 1)
    experience = Experience(answers=int(numbers[size]), precision=packed[numbers.nbytes :])
    return numbers[:size], experience


def _loosened(precision: Floats, memories: float, prior: solver.Prior) -> Floats:
    """Return the precision after this many memories' worth of answers has aged it."""
    kept = np.exp(-memories)
    aged = kept * precision + np.diag((1 - kept) * prior.precision)
    # This adds `drift` to the variance of the bias, by the formula of Sherman and Morrison.
    drift = _BIAS_DRIFT * memories
    of_bias = aged[0]
    shrinkage = drift / (1 + drift * of_bias[0])
    loosened: Floats = aged - np.outer(of_bias, of_bias) * shrinkage
    return loosened
