"""Scoring a model on a log, through the code that serves. docs/accuracy.md gives the protocol."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recallq.events.event import ANSWER
from recallq.lab.metrics import Metrics, measure
from recallq.models.fold import fold
from recallq.models.groups import earlier_count
from recallq.models.protocol import (
    Bools,
    Floats,
    History,
    Ints,
    LearningModel,
    Model,
    State,
    questions_of,
)

FITTED_SHARE = 0.7  # of each learner's answers, the earliest
WORKER_BATCH = 300  # answers between one update of the weights and the next, at first

_CHUNK = 2000  # answers that fit in the processor's cache
# The weights settle, so a batch may grow to this share of the answers before it, and to a chunk.
_BATCH_SHARE = 0.005
_DAY = 86400


class Split(NamedTuple):
    fitted: Bools
    scored: Bools  # the later answers, less those that are a learner's first to a term
    queue: Ints  # per scored answer: one number for each learner, set and UTC day


def split(history: History) -> Split:
    is_answer = history.answers["kind"] == ANSWER
    totals = np.maximum(np.bincount(history.learner, is_answer), 1)
    fitted = earlier_count(history.learner, is_answer) / totals[history.learner] < FITTED_SHARE
    scored = is_answer & ~fitted & (earlier_count(history.slot, is_answer) > 0)
    set_of_term = np.unique([set_id for set_id, _ in history.terms], return_inverse=True)[1]
    day = (history.answers["at"][scored] // _DAY).astype(int)
    queue = _combined(_combined(history.learner[scored], set_of_term[history.term[scored]]), day)
    return Split(fitted, scored, queue)


def metrics_of(history: History, parts: Split, recall: Floats) -> Metrics:
    return measure(history.answers["score"][parts.scored], recall[parts.scored], parts.queue)


def predict_fitted(model: Model, history: History, fitted: Bools) -> Floats:
    """Each answer's recall under parameters fitted on the `fitted` answers; NaN for a view.

    Term evidence starts from nothing: what the fit gathered would tell of answers yet to come.
    """
    model = model.fit(history.subset(fitted))
    if isinstance(model, LearningModel):
        return _observed(model, history, np.zeros((len(history.terms), 2)), learn=False)
    return _predicted(model, history, np.zeros(len(history.terms)))


def predict_out_of_box(model: Model, history: History, learn: bool = True) -> Floats:
    """Each answer's recall as a fresh worker with this model would give it; NaN for a view."""
    if not isinstance(model, LearningModel):
        return _predicted(model, history, np.zeros(len(history.terms)))
    evidence = _known_evidence(model, history)
    if learn:
        return _observed(model, history, evidence, learn=True)
    return _predicted(model, history, model.difficulty(evidence))


def _predicted(model: Model, history: History, difficulty: Floats) -> Floats:
    before = _states_before(model, history)
    recall = np.full(len(before), np.nan)
    for rows in _batches(history, _CHUNK):
        answers = history.answers.take(rows)
        questions = questions_of(answers, difficulty[history.term[rows]])
        recall[rows] = model.recall(model.curves(before.take(rows), questions), answers["at"])
    return recall


def _observed(model: LearningModel, history: History, evidence: Floats, learn: bool) -> Floats:
    before = _states_before(model, history)  # in one go, as nothing learned enters a state
    profiles = np.zeros((int(history.learner.max()) + 1, model.profile_width))
    recall = np.full(len(before), np.nan)
    for rows in _batches(history, WORKER_BATCH if learn else _CHUNK):
        answers, learner, term = history.answers.take(rows), history.learner, history.term
        lesson = model.observe(
            before.take(rows), answers, profiles, learner[rows], evidence, term[rows]
        )
        recall[rows] = lesson.predicted
        if learn:
            model = model.learn(lesson.examples)
    return recall


def _states_before(model: Model, history: History) -> State:
    term_of_slot = np.zeros(int(history.slot.max()) + 1, int)
    term_of_slot[history.slot] = history.term
    initial = model.initial([term_id for _, term_id in history.terms]).take(term_of_slot)
    return fold(model.update, initial, history.slot, history.answers)


def _batches(history: History, least: int) -> Iterator[Ints]:
    """Positions of the answers, without the views."""
    positions, start = np.flatnonzero(history.answers["kind"] == ANSWER), 0
    while start < len(positions):
        size = min(max(least, int(start * _BATCH_SHARE)), _CHUNK)
        yield positions[start : (start := start + size)]


def _known_evidence(model: LearningModel, history: History) -> Floats:
    return np.concatenate([model.known_evidence(set_id, [term]) for set_id, term in history.terms])


def _combined(first: Ints, second: Ints) -> Ints:
    """One dense number for each distinct pair."""
    second = np.unique(second, return_inverse=True)[1]
    return np.unique(first * len(second) + second, return_inverse=True)[1]
