"""How good predictions are. A soft score is a hit from the pass mark up, where a rank needs one."""

from typing import NamedTuple

import numpy as np

from recallq.models.protocol import PASS_MARK, Floats, Ints

_LEAST_CHANCE = 0.001  # It bounds what one surprise can cost.
CALIBRATION_BINS = 10


class Metrics(NamedTuple):
    """Each is None where the answers leave it undefined."""

    auroc: float | None
    queue_auroc: float | None
    log_loss: float | None
    calibration_error: float | None


def measure(score: Floats, recall: Floats, queue: Ints) -> Metrics:
    """`queue` is the same for answers that one queue would have had to rank."""
    if not len(score):
        return Metrics(None, None, None, None)
    chance = np.clip(recall, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    log_likelihood = score * np.log(chance) + (1 - score) * np.log1p(-chance)
    surplus = np.bincount(calibration_bin(recall), score - chance)
    return Metrics(
        auroc=auroc(score, recall, np.zeros_like(queue)),
        queue_auroc=auroc(score, recall, queue),
        log_loss=-float(log_likelihood.mean()),
        calibration_error=float(np.abs(surplus).sum() / len(score)),
    )


def calibration_bin(recall: Floats) -> Ints:
    return (recall * CALIBRATION_BINS).astype(int).clip(0, CALIBRATION_BINS - 1)


def auroc(score: Floats, recall: Floats, group: Ints) -> float | None:
    """Of all pairs of a hit and a miss in one group, the share ranked rightly. Ties count half."""
    hit = score >= PASS_MARK
    _, group = np.unique(group, return_inverse=True)
    hits = np.bincount(group, hit)
    misses = np.bincount(group, ~hit)
    pairs = hits @ misses
    if not pairs:
        return None

    # One key orders by group, and then by recall.
    _, rank = np.unique(recall, return_inverse=True)
    key = group * len(recall) + rank
    hit_keys = np.sort(key[hit])
    miss_keys = np.sort(key[~hit])
    below = np.searchsorted(miss_keys, hit_keys, "left").sum()
    below_or_tied = np.searchsorted(miss_keys, hit_keys, "right").sum()
    in_lower_groups = hits @ (np.cumsum(misses) - misses)
    beaten = (below + below_or_tied) / 2 - in_lower_groups
    return float(beaten / pairs)
