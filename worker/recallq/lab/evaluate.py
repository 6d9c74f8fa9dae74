"""Scoring a model on a log, through the code that serves. docs/accuracy.md gives the protocol."""

from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np

from recallq.events.event import ANSWER
from recallq.lab.metrics import Metrics, measure
from recallq.models.protocol import PREDICTED, Bools, Floats, History, Ints, LearningModel, Model
from recallq.models.replay import answer_positions, earlier_count, states_before

FITTED_SHARE: Final = 0.7  # Of each learner's answers, the earliest.
WORKER_BATCH: Final = 300  # The answers between one update of the weights and the next, at first.

# The weights settle, so a batch may grow to this share of the answers before it, up to a limit.
_BATCH_SHARE: Final = 0.005
_LARGEST_BATCH: Final = 2000
_DAY: Final = 86400


class Split(NamedTuple):
    fitted: Bools
    scored: Bools  # The later answers, less those that are a learner's first to a term.
    queue: Ints  # Per scored answer: one number for each learner, set and UTC day.


def split(history: History) -> Split:
    is_answer = history.answers["kind"] == ANSWER
    totals = np.maximum(np.bincount(history.learner, is_answer), 1)
    share_before = earlier_count(history.learner, is_answer) / totals[history.learner]
    fitted = share_before < FITTED_SHARE
    is_repeat = earlier_count(history.row, is_answer) > 0
    scored = is_answer & is_repeat & ~fitted

    set_ids = [set_id for set_id, _ in history.terms]
    _, set_of_term = np.unique(set_ids, return_inverse=True)
    deck = _combined(history.learner[scored], set_of_term[history.term[scored]])
    day = (history.answers["at"][scored] // _DAY).astype(int)
    return Split(fitted, scored, queue=_combined(deck, day))


def metrics_of(history: History, parts: Split, recall: Floats) -> Metrics:
    return measure(history.answers["score"][parts.scored], recall[parts.scored], parts.queue)


def predict_fitted(model: Model, history: History, fitted: Bools) -> Floats:
    """Return each answer's recall after a fit on the `fitted` answers, and NaN for a view.

    Term evidence starts from nothing: what the fit gathered would tell of answers yet to come.
    """
    model = model.fit(history.subset(fitted))
    if isinstance(model, LearningModel):
        no_evidence = np.zeros((len(history.terms), 2))
        return _observed(model, history, no_evidence, learn=False)
    return _predicted(model, history, np.zeros(len(history.terms)))


def predict_out_of_box(model: Model, history: History, learn: bool = True) -> Floats:
    """Return each answer's recall as a fresh worker would give it, and NaN for a view."""
    if not isinstance(model, LearningModel):
        return _predicted(model, history, np.zeros(len(history.terms)))
    evidence = _known_evidence(model, history)
    if learn:
        return _observed(model, history, evidence, learn=True)
    return _predicted(model, history, model.difficulty(evidence))


def _predicted(model: Model, history: History, difficulty_of_term: Floats) -> Floats:
    """Predict for a learner of average ability."""
    answers = history.answers
    before = states_before(model, history)
    ability = np.zeros(len(answers))
    recall = model.predict(before, answers, ability, difficulty_of_term[history.term])
    recall[answers["kind"] != ANSWER] = np.nan
    return recall


def _observed(model: LearningModel, history: History, evidence: Floats, learn: bool) -> Floats:
    """Predict while following abilities and difficulties, and with `learn` the weights too."""
    answers, learners, terms = history.answers, history.learner, history.term
    before = states_before(model, history)  # Nothing learned enters a state, so one fold serves.
    profiles = np.zeros((learners.max() + 1, model.profile_width))
    recall = np.full(len(answers), np.nan)
    for batch in _batches(answer_positions(history)):
        lessons = model.observe(before, answers, batch, profiles, learners, evidence, terms)
        recall[batch] = lessons[:, PREDICTED]
        if learn:
            model = model.learn(lessons)
    return recall


def _batches(positions: Ints) -> Iterator[Ints]:
    start = 0
    while start < len(positions):
        size = max(WORKER_BATCH, int(start * _BATCH_SHARE))
        end = start + min(size, _LARGEST_BATCH)
        yield positions[start:end]
        start = end


def _known_evidence(model: LearningModel, history: History) -> Floats:
    by_term = [model.known_evidence(set_id, [term_id]) for set_id, term_id in history.terms]
    return np.concatenate(by_term)


def _combined(first: Ints, second: Ints) -> Ints:
    """Return one dense number for each distinct pair."""
    _, second = np.unique(second, return_inverse=True)
    _, pair = np.unique(first * len(second) + second, return_inverse=True)
    return pair
