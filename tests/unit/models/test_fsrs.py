from datetime import UTC, datetime

import fsrs
import numpy as np
import pytest
from fsrs.scheduler import LOWER_BOUNDS_PARAMETERS, UPPER_BOUNDS_PARAMETERS

from recallq.models.fsrs import Fsrs
from tests.support.cards import DAY, HOUR, START, answers, recall_of, state_after, stepped, view


def moment(after):
    return datetime.fromtimestamp(START + after, UTC)


def test_the_defaults_are_the_packages():
    assert Fsrs().weights == tuple(fsrs.Scheduler().parameters)


@pytest.mark.parametrize("seed", range(10))
def test_whole_day_gaps_equal_the_package(seed):
    rng = np.random.default_rng(seed)
    random_weights = rng.uniform(LOWER_BOUNDS_PARAMETERS, UPPER_BOUNDS_PARAMETERS).tolist()
    model = Fsrs(weights=random_weights) if seed % 2 else Fsrs()
    scheduler, card = fsrs.Scheduler(model.weights), fsrs.Card(card_id=1)
    state = model.initial(["perro"])
    for after in rng.choice([0, 0, 1, 2, 9, 200], 30).cumsum() * DAY:
        grade = int(rng.integers(1, 5))
        card, _ = scheduler.review_card(card, fsrs.Rating(grade), moment(after))
        state = stepped(model, state, answers(after, grade > 1, grade=grade))
        described = model.describe(state, 0)
        assert described["stability_days"] == pytest.approx(card.stability, rel=1e-9)
        assert described["difficulty"] == pytest.approx(card.difficulty, rel=1e-9)
        expected = scheduler.get_card_retrievability(card, moment(after + 3 * DAY))
        assert recall_of(model, state, after + 3 * DAY) == pytest.approx(expected, rel=1e-9)


def test_recall_decays_within_the_day():
    state = state_after(Fsrs(), answers(0, 0))
    assert recall_of(Fsrs(), state, 0.212 * DAY) == pytest.approx(0.9)


def test_without_a_grade_right_is_good_and_wrong_is_again():
    times, scores = [0, HOUR, 3 * DAY], [1, 0.2, 0.8]
    graded = state_after(Fsrs(), answers(times, scores, grade=[3, 1, 3]))
    assert state_after(Fsrs(), answers(times, scores)).tobytes() == graded.tobytes()


def test_the_answer_after_a_first_view_is_still_the_first():
    viewed = state_after(Fsrs(), view(0), answers(DAY))
    assert viewed.tobytes() == state_after(Fsrs(), answers(DAY)).tobytes()
