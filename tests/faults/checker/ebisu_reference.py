"""Recall under `ebisu`, from the package of that name and docs/models.md."""

import ebisu

# Recall falls by 0.02 within seconds, so that refreshes run through every fault.
MODEL_FILE = {"model": "ebisu", "alpha": 3, "beta": 3, "halflife_hours": 0.05}
ACCURACY = 1e-4  # the package loses digits at gaps of a millisecond

_HALFLIFE = MODEL_FILE["halflife_hours"] * 3600
_PRIOR = (MODEL_FILE["alpha"], MODEL_FILE["beta"], _HALFLIFE)
_UNSEEN_RECALL = MODEL_FILE["alpha"] / (MODEL_FILE["alpha"] + MODEL_FILE["beta"])
_SHORTEST_GAP = 0.001


class Memory:
    """One learner's memory of one term. Times are epoch seconds."""

    def __init__(self):
        self._beliefs = {}  # by direction
        self._reviewed_at = {}

    def review(self, direction, correct, at):
        if direction in self._beliefs:
            belief = self._beliefs[direction]
            gap = max(at - self._reviewed_at[direction], _SHORTEST_GAP)
        else:
            belief, gap = _PRIOR, _HALFLIFE
        self._beliefs[direction] = ebisu.updateRecall(belief, int(correct), 1, gap)
        self._reviewed_at[direction] = at

    def recall(self, direction, at):
        if direction not in self._beliefs:
            return _UNSEEN_RECALL
        elapsed = max(at - self._reviewed_at[direction], 0)
        return ebisu.predictRecall(self._beliefs[direction], elapsed, exact=True)
