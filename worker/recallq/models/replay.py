"""Replaying a history through a model, as fitting and evaluation do."""

import numpy as np

from recallq.compiled import compiled
from recallq.events.event import ANSWER
from recallq.models.protocol import Bools, History, Ints, Model, State


def states_before(model: Model, history: History) -> State:
    """Return the state that each answer or view met."""
    term_of_row = np.zeros(history.row.max(initial=-1) + 1, np.int64)
    term_of_row[history.row] = history.term
    unmet = model.initial([term_id for _, term_id in history.terms])
    return model.fold(unmet.take(term_of_row), history.answers, history.row)


def answer_positions(history: History) -> Ints:
    """Return the positions of the answers, leaving out the views."""
    return np.flatnonzero(history.answers["kind"] == ANSWER)


def earlier_count(group: Ints, counted: Bools | None = None) -> Ints:
    """Return for each item how many of its group come before it: all, or the `counted` ones.

    Groups are numbered from zero.
    """
    if counted is None:
        counted = np.ones(len(group), bool)
    so_far = np.zeros(group.max(initial=-1) + 1, np.int64)
    return _count_earlier(group, counted, so_far)


@compiled
def _count_earlier(group: Ints, counted: Bools, so_far: Ints) -> Ints:
    counts = np.empty(len(group), np.int64)
    for i in range(len(group)):
        counts[i] = so_far[group[i]]
        so_far[group[i]] += counted[i]
    return counts
