"""Driving a model from plain Python: events to answers, and states to recall."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from recallq.events.event import MICROSECONDS, Event
from recallq.models.protocol import ANSWER_DTYPE, Answers, Asking, Floats, Model, State

_answer_fields = attrgetter(*ANSWER_DTYPE.names or ())


def as_answers(events: Sequence[Event]) -> Answers:
    """Return the events as the array that models take."""
    answers = np.fromiter(map(_answer_fields, events), ANSWER_DTYPE, len(events))
    answers["at"] /= MICROSECONDS
    return answers


def recall_at(model: Model, states: State, question: Asking, at: ArrayLike) -> Floats:
    """Return each state's recall for one question. `at` is one time, or one for each state."""
    asked = np.zeros(len(states), ANSWER_DTYPE)
    asked["at"] = at
    asked["direction"] = question.direction
    asked["question_type"] = question.question_type
    asked["choices"] = question.choices
    ability = np.full(len(states), question.ability, np.float64)
    difficulty = np.full(len(states), question.difficulty, np.float64)
    return model.predict(states, asked, ability, difficulty)
