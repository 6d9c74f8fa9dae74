"""What the models with independent directions share, also at the edges of their parameters."""

import numpy as np
import pytest

from recallq.events.event import FLASHCARD, MULTIPLE_CHOICE, TRUE_FALSE
from recallq.models.bkt import Bkt
from recallq.models.ebisu import Ebisu
from recallq.models.fsrs import Fsrs
from recallq.models.hlr import Hlr
from recallq.models.protocol import History
from tests.support.cards import (
    DAY,
    HOUR,
    YEAR,
    answers,
    recall_of,
    state_after,
    stepped,
    varied_states,
    view,
)

pytestmark = pytest.mark.filterwarnings("error")

USUAL = [Ebisu(), Bkt(halflife_hours=24), Fsrs(), Hlr()]
EXTREME = [
    Ebisu(alpha=0.1, beta=0.1, halflife_hours=1e-9),
    Ebisu(alpha=1e5, beta=1e5, halflife_hours=1e9),
    Ebisu(alpha=0.1, beta=1e5),
    Ebisu(alpha=1e5, beta=0.1),
    Bkt(known=0, learn=0, guess=0, slip=0),
    Bkt(known=1, learn=1, guess=0.99, slip=0, halflife_hours=1e-9),
    Bkt(learn=0, forget=1, guess=0, slip=0.99),
    Hlr(bias=40, right=40, wrong=-40),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.model)


@each(USUAL)
def test_an_answer_leaves_the_other_direction_alone(model):
    state = state_after(model, answers([0, HOUR], direction=1))
    assert model.describe(state, 0) == model.describe(model.initial(["perro"]), 0)
    assert model.describe(state, 1) == model.describe(state_after(model, answers([0, HOUR])), 0)
    assert model.describe(state, 0)["last_review"] is None
    assert model.describe(state, 1)["last_review"] == "2027-01-15T09:00:00Z"


@each(USUAL)
def test_a_view_restarts_the_clock_and_nothing_else(model):
    answered, viewed = state_after(model, answers(0)), state_after(model, answers(0), view(DAY))
    assert recall_of(model, viewed, DAY + HOUR) == recall_of(model, answered, HOUR)


@each(USUAL)
def test_the_clock_never_goes_back(model):
    late = state_after(model, answers([DAY, 0]))
    assert late.tobytes() == state_after(model, answers([DAY, DAY])).tobytes()


@each([Ebisu(), Fsrs(), Hlr()])
@pytest.mark.parametrize(
    ("question_type", "choices", "guess"),
    [
        (MULTIPLE_CHOICE, 5, 0.2),
        (MULTIPLE_CHOICE, 0, 0.25),
        (TRUE_FALSE, 0, 0.5),
        (FLASHCARD, 4, 0),
    ],
)
def test_a_forgotten_card_can_be_guessed(model, question_type, choices, guess):
    state = state_after(model, answers(0))
    written = recall_of(model, state, 3 * DAY)
    asked = recall_of(model, state, 3 * DAY, question_type=question_type, choices=choices)
    assert asked == pytest.approx(written + (1 - written) * guess)


@each(USUAL)
@pytest.mark.parametrize("gap", [0.001, HOUR, 5 * DAY, YEAR])
def test_a_miss_stays_below_a_hit_however_long_the_wait(model, gap):
    state, after = varied_states(model)
    miss, hit = (stepped(model, state, answers(after + gap, score)) for score in (0, 1))
    for at in after + gap + np.geomspace(1, 50 * YEAR, 20)[:, None]:
        assert np.all(recall_of(model, miss, at) <= recall_of(model, hit, at) + 1e-9)


@each(EXTREME)
def test_extreme_parameters_still_give_sound_curves(model):
    state, after = varied_states(model)
    recall = np.array([recall_of(model, state, after + wait) for wait in (0, 0.001, DAY, YEAR)])
    assert np.all((recall >= 0) & (recall <= 1))
    assert np.diff(recall, axis=0).max() <= 1e-9


@each(USUAL)
@pytest.mark.parametrize("log", [answers()[:0], view([0, 1]), answers(0), answers(np.zeros(500))])
def test_a_log_with_little_to_learn_from_still_fits(model, log):
    zeros = np.zeros(len(log), int)
    fitted = model.fit(History(log, zeros, zeros, zeros, [("set", "perro")]))
    assert 0 < recall_of(fitted, state_after(fitted, answers(0)), HOUR) <= 1
