"""Recall under `adaptive` with learning off, from docs/adaptive.md.

It covers written answers that are right or wrong. The model file gives weight to features that
depend on the number, the order, the times and the directions of the answers, and none to the rest.
"""

import math

_PIECE_ENDS = {"4m": 3, "1h": 7, "17h": 11, "6d": 14, "45d": 17, "1y": 20, "64y": 26}  # octaves
_UNUSED = (
    *("ease_trend", "never_missed", "recent_hits", "recent_misses", "sittings"),
    *("answers_this_sitting", "proven_gap", "beyond_proven_gap"),
    *(f"last_hit_fading_by_{piece}" for piece in _PIECE_ENDS),
)
_WEIGHTS = {
    "bias": -0.2,
    "answered": 0.7,
    "last_answer": 0.4,
    "second_last_answer": 0.3,
    "third_last_answer": 0.2,
    "first_answer": 0.1,
    "answer_trend": 0.3,
    "hits": 0.2,
    "unaided_hits": 0.1,
    "misses": -0.4,
    "previous_gap": 0.5,
    "trend_this_direction": 0.3,
    "only_asked_other_direction": -0.4,
    "reverse": -0.1,
    **{f"forgetting_by_{piece}": -1.0 for piece in _PIECE_ENDS},
}
MODEL_FILE = {"model": "adaptive", "weights": _WEIGHTS | dict.fromkeys(_UNUSED, 0)}
ACCURACY = 0.01  # the workers round their state to 1/32 after each answer, and this does not


class Memory:
    """One learner's memory of one term. Times are epoch seconds."""

    def __init__(self):
        self._outcomes = []  # 1 for a hit and -1 for a miss
        self._trend = 0
        self._direction_trends = {}
        self._reviewed_at = None
        self._previous_gap = 0

    def review(self, direction, correct, at):
        outcome = 1 if correct else -1
        if self._outcomes:
            self._previous_gap = at - self._reviewed_at
        self._reviewed_at = at
        self._outcomes.append(outcome)
        self._trend += 0.3 * (outcome - self._trend)
        self._direction_trends[direction] = (self._direction_trends.get(direction, 0) + outcome) / 2

    def recall(self, direction, at):
        features = {"bias": 1, "reverse": direction == "reverse"}
        if self._outcomes:
            features |= self._history(direction) | _forgetting(at - self._reviewed_at)
        log_odds = sum(_WEIGHTS[name] * value for name, value in features.items())
        return 1 / (1 + math.exp(-log_odds))

    def _history(self, direction):
        third_last, second_last, last = [0, 0, *self._outcomes][-3:]
        hits = math.log1p(min(self._outcomes.count(1), 50))
        return {
            "answered": 1,
            "last_answer": last,
            "second_last_answer": second_last,
            "third_last_answer": third_last,
            "first_answer": self._outcomes[0],
            "answer_trend": self._trend,
            "hits": hits,
            "unaided_hits": hits,
            "misses": math.log1p(min(self._outcomes.count(-1), 50)),
            "previous_gap": _octaves(self._previous_gap) / 8,
            "trend_this_direction": self._direction_trends.get(direction, 0),
            "only_asked_other_direction": direction not in self._direction_trends,
        }


def _forgetting(seconds):
    features = {}
    start = 0
    for piece, end in _PIECE_ENDS.items():
        share_passed = (_octaves(seconds) - start) / (end - start)
        features[f"forgetting_by_{piece}"] = min(max(share_passed, 0), 1)
        start = end
    return features


def _octaves(seconds):
    return math.log2(max(seconds / 30, 1))
