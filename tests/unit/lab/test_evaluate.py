import numpy as np
import pytest

from recallq.events.event import VIEW
from recallq.lab.evaluate import WORKER_BATCH, predict_fitted, predict_out_of_box, split
from recallq.models.adaptive import Adaptive
from recallq.models.protocol import History
from recallq.models.registry import MODEL_NAMES, load_model
from tests.support.cards import DAY, answers, recall_of
from tests.support.classroom import classroom, teach

HISTORY = classroom(learners=10, terms=20, count=700).history
TERMS = [("s", "a"), ("s", "b"), ("t", "a")]


def flipped(history, which):
    rows = history.answers.copy()
    rows["score"][which] = 1 - rows["score"][which]
    return history._replace(answers=rows)


def test_each_learners_first_70_percent_fit_and_their_later_repeats_are_scored():
    learner = np.array([0] * 11 + [1] * 4)
    term = np.array([0] * 8 + [1, 1, 1] + [0] * 4)
    rows = answers(np.arange(15.0), kind=np.where(np.arange(15) == 8, VIEW, 0))
    parts = split(History(rows, learner, term, learner * 2 + term, TERMS))
    assert np.flatnonzero(~parts.fitted).tolist() == [7, 8, 9, 10, 14]
    assert np.flatnonzero(parts.scored).tolist() == [7, 10, 14]


def test_a_queue_is_one_learner_set_and_day():
    term = np.array([0, 1, 2] * 4 + [0, 1, 2, 0])
    rows = answers(np.r_[np.arange(15.0), DAY])
    queue = split(History(rows, np.zeros(16, int), term, term, TERMS)).queue
    assert queue[0] == queue[1]
    assert len(set(queue)) == 3


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_changing_later_answers_changes_no_earlier_prediction_out_of_box(name):
    model, cut = load_model(name), 450
    original = predict_out_of_box(model, HISTORY)
    changed = predict_out_of_box(model, flipped(HISTORY, slice(cut, None)))
    assert (changed[: cut + 1] == original[: cut + 1]).all()
    assert (changed != original).any()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_changing_later_answers_changes_no_earlier_prediction_when_fitted(name):
    """All that is not fitted on changes from the middle on, though other learners fit later."""
    model, history = load_model(name), classroom(learners=6, terms=20, count=240).history
    history = History(*(each[np.argsort(history.learner)] for each in history[:4]), history.terms)
    history.answers["at"].sort()
    fitted = split(history).fitted
    later = ~fitted & (np.arange(240) >= 120)
    cut = np.argmax(later)
    assert fitted[cut:].any()
    original = predict_fitted(model, history, fitted)
    changed = predict_fitted(model, flipped(history, later), fitted)
    assert (changed[: cut + 1] == original[: cut + 1]).all()
    assert (changed != original).any()


def test_fitted_predictions_start_without_the_fits_term_evidence():
    fitted = split(HISTORY).fitted
    first = [
        predict_fitted(Adaptive(), HISTORY._replace(term=term), fitted)[0]
        for term in (HISTORY.term, (HISTORY.term + 1) % 20)
    ]
    rows = History(*(column[fitted] for column in HISTORY[:4]), HISTORY.terms)
    model = Adaptive().fit(rows)
    assert first == pytest.approx([recall_of(model, model.initial(["a"]), 0)[0]] * 2)


def test_out_of_box_does_what_a_worker_does_batch_by_batch():
    model = Adaptive().with_evidence({"set": {"t3": (5.0, 3.0)}})
    evidence = model.known_evidence("set", [term for _, term in HISTORY.terms])
    expected = teach(model, HISTORY, evidence, WORKER_BATCH).predicted
    assert (predict_out_of_box(model, HISTORY) == expected).all()


def test_without_learning_only_the_files_difficulty_tells_first_answers_apart():
    model = Adaptive().with_evidence({"set": {"t3": (5.0, 3.0)}})
    first = np.unique(HISTORY.row, return_index=True)[1]
    recall, hard = predict_out_of_box(model, HISTORY, learn=False)[first], HISTORY.term[first] == 3
    assert len(set(recall)) == 2
    assert recall[hard].max() < recall[~hard].min()
