"""A card's recall through its answers and on into the future, as points to draw.

Gaps run from seconds to months, so the axis is the log of the time since the last answer, and
starts again at each answer.
"""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from recallq.events.event import ANSWER, Event
from recallq.models.answers import as_answers, recall_at
from recallq.models.protocol import PASS_MARK, Asking, Floats, Model

_AHEAD: Final = {"1 min": 60, "1 hour": 3600, "1 day": 86400, "1 month": 30 * 86400}  # In seconds.
_HORIZON: Final = 365 * 86400.0
_LINEAR_SECONDS: Final = 2.0  # Below about this, the axis is linear.
_POINTS_PER_GAP: Final = 16
_POINTS_AHEAD: Final = 40


def chart(
    model: Model, events: Sequence[Event], card: Asking, now: float | None = None
) -> dict[str, Any]:
    """Return points whose x and y run from 0 to 1.

    `events` are one term's answers and views in fold order, and there is at least one.
    """
    answers = as_answers(events)
    at = answers["at"]
    latest = model.initial([events[0].term_id])
    before = model.fold(latest, answers, np.zeros(len(events), np.int64))
    after = np.concatenate([before[1:], latest])

    # Each event has a stretch of the axis, which lasts until the next event or the horizon.
    widths = _distance(np.append(np.diff(at), _HORIZON))
    starts = np.cumsum(widths) - widths
    last = len(events) - 1

    def points(stretch: int, distances: Floats) -> list[list[float]]:
        states = after[stretch : stretch + 1].repeat(len(distances))
        x = (starts[stretch] + distances) / widths.sum()
        y = recall_at(model, states, card, at[stretch] + _seconds(distances))
        pairs: list[list[float]] = np.column_stack([x, y]).round(4).tolist()
        return pairs

    def point(stretch: int, seconds: float) -> list[float]:
        return points(stretch, _distance(np.array([seconds])))[0]

    line = []
    marks = []
    for stretch, event in enumerate(events):
        count = _POINTS_AHEAD if stretch == last else _POINTS_PER_GAP
        drawn = points(stretch, np.linspace(0, widths[stretch], count))
        line += drawn
        if event.kind == ANSWER and event.direction == card.direction:
            marks.append({"point": drawn[0], "right": event.score >= PASS_MARK})

    return {
        "line": line,
        "answers": marks,
        "ahead": {label: point(last, seconds) for label, seconds in _AHEAD.items()},
        "now": None if now is None else point(last, np.clip(now - at[last], 0, _HORIZON)),
    }


def _distance(seconds: Floats) -> Floats:
    return np.log1p(seconds / _LINEAR_SECONDS)


def _seconds(distance: Floats) -> Floats:
    return _LINEAR_SECONDS * np.expm1(distance)
