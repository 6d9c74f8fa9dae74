"""What every model in the registry must do."""

import json

import numpy as np
import pytest

from recallq.events.event import MULTIPLE_CHOICE
from recallq.models.registry import MODEL_NAMES, load_model
from recallq.models.replay import states_before
from tests.support.cards import (
    DAY,
    HOUR,
    MINUTE,
    START,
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

pytestmark = pytest.mark.filterwarnings("error")

WAITS = [0.0, *np.geomspace(0.001, 50 * YEAR, 40)]
ROUNDING = 1e-9


@pytest.fixture(scope="module")
def history():
    truth = load_model("hlr").model_copy(update={"bias": 3.0, "unseen_recall": 0.2})
    return simulated_history(truth, learners=30, terms="abcdefgh", rounds=5)


@pytest.fixture(
    scope="module",
    params=[(name, origin) for name in MODEL_NAMES for origin in ("default", "fitted")],
    ids="-".join,
)
def model(request, history):
    name, origin = request.param
    return load_model(name).fit(history) if origin == "fitted" else load_model(name)


@pytest.fixture(scope="module")
def varied(model):
    return varied_states(model)


def assert_sound_curves(model, state, after):
    for direction in (0, 1):
        recall = np.array([recall_of(model, state, after + wait, direction) for wait in WAITS])
        assert np.all((recall >= 0) & (recall <= 1))
        assert np.diff(recall, axis=0).max() <= ROUNDING


def test_recall_is_a_probability_that_never_rises_while_waiting(model, varied):
    assert_sound_curves(model, *varied)


@pytest.mark.parametrize("gap", [-DAY, 0.0, 0.001, 50 * YEAR])
def test_any_gap_leaves_a_sound_curve(model, varied, gap):
    state, after = varied
    state = stepped(model, state, random_answers(np.random.default_rng(2), after + gap))
    assert_sound_curves(model, state, after + gap)


def test_a_time_before_the_last_answer_counts_as_no_time(model):
    state = state_after(model, answers([0, HOUR]))
    assert recall_of(model, state, -DAY) == recall_of(model, state, HOUR)


def test_a_thousand_right_or_wrong_answers_in_a_row(model):
    gaps, score = np.repeat([0.0, 0.001, MINUTE, 30 * DAY], 2), np.tile([1.0, 0.0], 4)
    state = model.initial(["perro"] * len(gaps))
    for count in range(1, 1001):
        state = stepped(model, state, answers(gaps * count, score))
    assert_sound_curves(model, state, gaps * 1000)
    recall = recall_of(model, state, gaps * 1000 + HOUR)
    assert np.all(recall[score == 1] > recall[score == 0])


def test_a_fold_equals_one_answer_at_a_time_to_the_bit(model):
    rng = np.random.default_rng(3)
    log = random_answers(rng, np.exp(rng.uniform(-7, 16, 80)).cumsum())
    rows = rng.integers(5, size=len(log))
    together, alone = model.initial(list("abcde")), model.initial(list("abcde"))
    before = model.fold(together, log, rows)
    for i, row in enumerate(rows):
        assert before[i].tobytes() == alone[row].tobytes()
        model.fold(alone, log[i : i + 1], rows[i : i + 1])
    assert together.tobytes() == alone.tobytes()


@pytest.mark.parametrize("rows", [[0, 2], [0, -1], [0]])
def test_a_bad_row_is_refused_before_any_state_changes(model, rows):
    states = model.initial(["a", "b"])
    with pytest.raises(IndexError):
        model.fold(states, answers([0, 1]), np.array(rows))
    assert states.tobytes() == model.initial(["a", "b"]).tobytes()


def test_a_prediction_needs_arrays_of_one_length(model):
    with pytest.raises(ValueError, match="Each state needs"):
        model.predict(model.initial(["a", "b"]), answers([0, 1]), np.zeros(2), np.zeros(1))


@pytest.mark.parametrize("gap", [0.0, 0.001, MINUTE, DAY, 50 * YEAR])
@pytest.mark.parametrize("question", [{}, {"question_type": MULTIPLE_CHOICE, "choices": 4}])
def test_a_miss_never_leaves_recall_above_a_hit(model, varied, gap, question):
    state, after = varied
    miss, hit = (stepped(model, state, answers(after + gap, score, **question)) for score in (0, 1))
    for wait in (0.0, 1.0, MINUTE, 10 * MINUTE):
        at = after + gap + wait
        assert np.all(recall_of(model, miss, at) <= recall_of(model, hit, at) + ROUNDING)


def test_a_view_is_not_evidence(model):
    viewed = [state_after(model, answers(0), answers(HOUR, score, kind=1)) for score in (0, 1)]
    assert viewed[0].tobytes() == viewed[1].tobytes()
    once, often = state_after(model, view(DAY)), state_after(model, view([0, HOUR, DAY]))
    assert recall_of(model, often, 2 * DAY) == pytest.approx(recall_of(model, once, 2 * DAY))


def test_an_unseen_term_has_one_recall_at_all_times(model):
    recall = {recall_of(model, model.initial(["perro"]), wait).item() for wait in WAITS}
    assert len(recall) == 1
    assert 0 < recall.pop() < 1


def test_only_a_fold_writes_and_only_to_its_states(model, varied):
    state, after = varied
    batch = random_answers(np.random.default_rng(4), after)
    average = np.zeros(len(state))
    inputs = state, batch, average, model.parameters
    untouched = [each.tobytes() for each in inputs]
    stepped(model, state, batch)
    model.predict(state, batch, average, average)
    assert [each.tobytes() for each in inputs] == untouched


def test_no_rows_give_no_rows(model):
    state = stepped(model, model.initial([]), answers()[:0])
    assert recall_of(model, state, 0.0).shape == (0,)


def test_every_state_is_described_in_plain_json(model, varied):
    for row in range(0, len(varied[0]), 20):
        described = model.describe(varied[0][row : row + 1], row // 20 % 2)
        assert described
        assert json.loads(json.dumps(described, allow_nan=False)) == described


def test_a_saved_model_is_the_same_model(model, varied, tmp_path):
    (tmp_path / "model.json").write_text(model.model_dump_json())
    loaded = load_model(str(tmp_path / "model.json"))
    assert loaded.fingerprint() == model.fingerprint()
    state, after = varied_states(loaded)
    assert state.tobytes() == varied[0].tobytes()
    assert np.array_equal(recall_of(loaded, state, after), recall_of(model, state, after))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_fitting_lowers_log_loss(name, history):
    def log_loss(model):
        asked = history.answers
        before = states_before(model, history)
        recall = recall_of(model, before, asked["at"] - START).clip(0.001, 0.999)
        return -np.log(np.where(asked["score"], recall, 1 - recall)).mean()

    assert log_loss(load_model(name).fit(history)) < log_loss(load_model(name)) - 0.01


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_copy_with_other_fields_scores_by_those(name, history):
    default, fitted = load_model(name), load_model(name).fit(history)

    def recall(model):
        return recall_of(model, state_after(model, answers([0, HOUR]), term="a"), DAY)

    assert recall(default) != recall(fitted)
    copy = default.model_copy(
        update={field: getattr(fitted, field) for field in fitted.model_dump()}
    )
    assert recall(copy) == recall(fitted)
    assert copy == fitted != default
