"""What `quizlet` and `adaptive` both promise, beyond the conformance suite."""

import numpy as np
import pytest
from pydantic import ValidationError

from recallq.events.event import REVERSE
from recallq.models.adaptive import Adaptive
from recallq.models.quizlet import Quizlet
from tests.support.cards import (
    DAY,
    HOUR,
    MINUTE,
    YEAR,
    answers,
    random_answers,
    recall_of,
    simulated_history,
    state_after,
    stepped,
    varied_states,
    view,
)
from tests.support.classroom import classroom

WAITS = (0, 40, 5 * MINUTE, HOUR, DAY, 7 * DAY, 60 * DAY, YEAR, 50 * YEAR)


@pytest.fixture(params=[Quizlet, Adaptive])
def model(request):
    return request.param()


def after_run(model, scores, gap=MINUTE, wait=MINUTE, **question):
    run = answers(np.arange(1 - len(scores), 1) * gap, scores)
    return recall_of(model, state_after(model, run), wait, **question)[0]


def test_the_latest_answer_counts_most(model):
    assert after_run(model, [0, 0, 1]) > after_run(model, [1, 0, 0]) > after_run(model, [0, 0, 0])
    assert after_run(model, [0, 1, 1]) > after_run(model, [1, 1, 0])


def test_older_answers_always_count_less_in_quizlet():
    one_hit = [after_run(Quizlet(), scores) for scores in np.eye(5)]
    assert one_hit == sorted(set(one_hit))


def test_spaced_answers_outlast_massed_ones(model):
    by_gap = [after_run(model, [1, 1, 1], gap, wait=7 * DAY) for gap in (10, HOUR, 3 * DAY)]
    assert by_gap == sorted(set(by_gap))


def test_directions_are_separate_but_related(model):
    known, other_side = (after_run(model, [1, 1], direction=each) for each in (0, REVERSE))
    assert known > other_side > after_run(model, [0, 0], direction=REVERSE)


def test_the_direction_practised_less_is_the_weaker(model):
    state = state_after(model, answers([0, 60, 120], direction=[0, 0, REVERSE]))
    assert recall_of(model, state, HOUR, REVERSE) < recall_of(model, state, HOUR)


def test_a_fresh_miss_ranks_below_hits_of_the_last_hour(model):
    assert after_run(model, [0], wait=0) < after_run(model, [1], wait=HOUR)
    assert after_run(model, [1, 0], wait=0) < after_run(model, [1], wait=10 * MINUTE)


def test_a_view_starts_a_term_at_the_prior(model):
    unseen = recall_of(model, model.initial(["perro"]), 0)
    assert recall_of(model, state_after(model, view()), 0) == unseen


@pytest.mark.parametrize("seed", range(5))
def test_any_weights_within_the_bounds_keep_the_promises(model, seed):
    rng = np.random.default_rng(seed)
    weights = {
        name: float(np.clip(rng.normal(0, 0.5), each.low, each.high))
        for name, each in model.assumptions.items()
    }
    model = type(model)(weights=weights)
    state, after = varied_states(model)
    after = after + np.exp(rng.uniform(0, 18, len(after)))
    hit = random_answers(rng, after)
    hit["kind"], hit["score"], hit["grade"] = 0, 1, rng.choice([0, 2, 3, 4], len(hit))
    miss = hit.copy()
    miss["score"], miss["grade"] = 0, np.minimum(hit["grade"], 1)
    for direction in (0, REVERSE):
        after_hit, after_miss = (
            np.array([recall_of(model, rows, after + wait, direction) for wait in WAITS])
            for rows in (stepped(model, state, hit), stepped(model, state, miss))
        )
        assert (after_miss <= after_hit).all()
        assert (np.diff([after_hit, after_miss], axis=1) <= 1e-15).all()


def test_recall_keeps_falling_over_months_after_a_fit_to_short_gaps(model):
    fitted = model.fit(classroom(gap=1).history)
    recall = [after_run(fitted, [1, 1], wait=days * DAY) for days in (1, 30, 120, 360)]
    assert (np.diff(recall) < -0.005).all()


def test_a_fit_recovers_the_recall_that_made_the_log(model):
    truth = type(model)(weights={"answered": 0.5, "last_answer": 0.8})
    fitted = model.fit(simulated_history(truth, 300, "abcdefghij", rounds=6))
    for scores in ([0], [1], [0, 1], [1, 1, 0]):
        for wait in (5 * MINUTE, 3 * DAY):
            expected = after_run(truth, scores, HOUR, wait)
            assert after_run(fitted, scores, HOUR, wait) == pytest.approx(expected, abs=0.06)


def test_a_fit_does_not_depend_on_the_weights_before_it(model):
    history = classroom(count=500).history
    assert model.fit(history) == type(model)(weights={"bias": 3.0}).fit(history)


def test_a_portable_fit_keeps_nothing_of_its_platform(model):
    history = classroom().history
    history.answers["direction"] = history.answers["score"]
    assert model.fit(history).weights["reverse"] > 1
    portable = model.fit(history, portable=True)
    assert portable.weights["reverse"] == 0
    assert not portable.model_dump().get("terms")


def test_omitted_weights_are_the_shipped_ones(model):
    assert type(model)(weights={"bias": 1.0}).weights == model.weights | {"bias": 1.0}
    assert model.weights != {name: each.centre for name, each in model.assumptions.items()}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"luck": 1.0}, "no weight named 'luck'"),
        ({"last_answer": -1.0}, "last_answer must be from"),
        ({"bias": float("nan")}, "finite"),
    ],
)
def test_bad_weights_are_refused(model, weights, message):
    with pytest.raises(ValidationError, match=message):
        type(model)(weights=weights)
