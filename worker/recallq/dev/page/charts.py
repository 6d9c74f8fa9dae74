"""A card's recall through its answers and on into the future, as points to draw.

Gaps run from seconds to months, so the axis is the log of the time since the last answer, and
starts again at each answer.
"""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from recallq.events.event import ANSWER, Event
from recallq.models.fold import fold
from recallq.models.protocol import PASS_MARK, Floats, Model, Questions
from recallq.study.steps import as_answers

_AHEAD: Final = {"1 min": 60, "1 hour": 3600, "1 day": 86400, "1 month": 30 * 86400}  # seconds
_HORIZON: Final = 365 * 86400.0
_LINEAR_SECONDS: Final = 2.0  # below about this, the axis is linear
_POINTS_PER_GAP: Final = 16
_POINTS_AHEAD: Final = 40


def chart(
    model: Model, events: Sequence[Event], card: Questions, now: float | None = None
) -> dict[str, Any]:
    """`events` are one term's answers and views in fold order, at least one. x and y run 0 to 1."""
    answers = as_answers(events)
    at = answers["at"]
    last = model.initial([events[0].term_id])
    before = fold(model.update, last, np.zeros(len(at), int), answers)
    after = np.concatenate([before[1:], last])

    widths = _distance(np.append(np.diff(at), _HORIZON))
    starts, total = np.cumsum(widths) - widths, widths.sum()

    def points(step: Any, distance: Floats) -> list[list[float]]:
        """At `distance` past each event numbered in `step`."""
        direction = np.full(len(step), card.direction)
        curves = model.curves(after[step], card._replace(direction=direction))
        recall = model.recall(curves, at[step] + _LINEAR_SECONDS * np.expm1(distance))
        pairs: list[list[float]] = (
            np.c_[(starts[step] + distance) / total, recall].round(4).tolist()
        )
        return pairs

    def ahead(seconds: Sequence[float]) -> list[list[float]]:
        return points(np.full(len(seconds), len(at) - 1), _distance(np.array(seconds)))

    counts = [_POINTS_PER_GAP] * (len(at) - 1) + [_POINTS_AHEAD]
    steps = np.repeat(np.arange(len(at)), counts)
    share = np.concatenate([np.linspace(0, 1, count) for count in counts])
    marks = points(np.arange(len(at)), np.zeros(len(at)))
    return {
        "line": points(steps, widths[steps] * share),
        "answers": [
            {"point": point, "right": event.score >= PASS_MARK}
            for point, event in zip(marks, events, strict=True)
            if event.kind == ANSWER and event.direction == card.direction
        ],
        "ahead": dict(zip(_AHEAD, ahead(list(_AHEAD.values())), strict=True)),
        "now": None if now is None else ahead([min(max(now - at[-1], 0), _HORIZON)])[0],
    }


def _distance(seconds: Floats) -> Floats:
    return np.log1p(seconds / _LINEAR_SECONDS)
