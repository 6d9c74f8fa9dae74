from hashlib import sha256

import numpy as np
import pytest

from recallq.errors import RecallqError
from recallq.events.event import FLASHCARD, MULTIPLE_CHOICE, TRUE_FALSE, WRITTEN
from recallq.models.adaptive import Adaptive
from recallq.models.protocol import EVIDENCE, EXAMPLE, PREDICTED, SCORE, History
from recallq.models.regression import solver
from recallq.models.replay import earlier_count
from tests.support.cards import (
    DAY,
    HOUR,
    START,
    answers,
    random_answers,
    recall_of,
    state_after,
    varied_states,
)
from tests.support.classroom import classroom, log_loss, teach

MODEL = Adaptive()


@pytest.fixture(scope="module")
def room():
    return classroom(learners=100, count=8000)


@pytest.fixture(scope="module")
def taught(room):
    return teach(MODEL, room.history)


def logit(chance):
    return np.log(chance / (1 - chance))


def abilities(model, profiles):
    return np.array([model.ability(profile) for profile in profiles])


def test_training_and_serving_see_the_same_features():
    rng = np.random.default_rng(0)
    state, after = varied_states(MODEL)
    rows = random_answers(rng, after + np.exp(rng.uniform(0, 22, len(after))))
    each = np.arange(len(rows))
    profiles = rng.normal(0, 0.3, (len(rows), MODEL.profile_width))
    evidence = np.column_stack([rng.normal(size=len(rows)), rng.random(len(rows))])
    weights = {
        name: float(np.clip(rng.normal(0, 0.3), each.low + 0.01, each.high - 0.01))
        for name, each in MODEL.assumptions.items()
    }
    model = Adaptive(weights=weights)
    served = model.predict(state, rows, abilities(model, profiles), model.difficulty(evidence))

    lessons = model.observe(state, rows, each, profiles, each, evidence, each)
    assert lessons[:, PREDICTED] == pytest.approx(served, abs=1e-12)
    examples = lessons[:, EXAMPLE]
    trained = solver.logistic(examples[:, :-2] @ list(weights.values()))
    assert trained == pytest.approx(served, abs=1e-12)
    assert examples.any(axis=0).all()


def test_only_the_chosen_answers_teach_and_their_lessons_hold_what_was_added():
    rows, chosen = answers([0, 60, 120], [1, 0, 0.25]), np.array([0, 2])
    learners, terms = np.array([2, 1, 0]), np.array([1, 0, 2])
    profiles, evidence = np.zeros((3, MODEL.profile_width)), np.zeros((3, 2))
    before = MODEL.initial(["a", "b", "c"])
    lessons = MODEL.observe(before, rows, chosen, profiles, learners, evidence, terms)
    assert lessons[:, SCORE].tolist() == [1, 0.25]
    assert evidence.tolist() == [[0, 0], *lessons[:, EVIDENCE].tolist()]
    assert np.sign(abilities(MODEL, profiles)).tolist() == [-1, 0, 1]


@pytest.mark.parametrize("wrong", ["chosen", "learners", "terms"])
@pytest.mark.parametrize("position", [-1, 2])
def test_a_position_out_of_range_is_refused_before_anything_is_learned(wrong, position):
    positions = {name: np.arange(2) for name in ("chosen", "learners", "terms")}
    positions[wrong][1] = position
    profiles, evidence = np.zeros((2, MODEL.profile_width)), np.zeros((2, 2))
    before = MODEL.initial(["a", "b"])
    with pytest.raises(IndexError):
        MODEL.observe(before, answers([0, 1]), profiles=profiles, evidence=evidence, **positions)
    assert not profiles.any()
    assert not evidence.any()


def test_ability_shifts_every_logit_alike():
    state, after = varied_states(MODEL)
    plain, able = (recall_of(MODEL, state, after + HOUR, ability=each) for each in (0.0, 0.7))
    assert logit(able) - logit(plain) == pytest.approx(0.7)


def test_guessable_questions_are_easier_and_prove_less():
    state = state_after(MODEL, answers())
    asked = [(WRITTEN, 0), (MULTIPLE_CHOICE, 6), (MULTIPLE_CHOICE, 3), (TRUE_FALSE, 0)]
    recall = [recall_of(MODEL, state, DAY, question_type=kind, choices=n)[0] for kind, n in asked]
    assert recall == sorted(set(recall))
    guessed = state_after(MODEL, answers(question_type=MULTIPLE_CHOICE))
    assert recall_of(MODEL, guessed, DAY) < recall[0]


@pytest.mark.parametrize(("kind", "most_below"), [(FLASHCARD, 0.05), (MULTIPLE_CHOICE, 0.2)])
def test_written_scores_stay_sensible_on_a_platform_with_one_question_type(kind, most_below):
    history = classroom(question_type=kind, base=-1).history
    for model in (MODEL.fit(history), teach(MODEL, history).model):
        state = state_after(model, answers([0, 60], question_type=kind))
        as_asked = recall_of(model, state, HOUR, question_type=kind)
        assert -0.05 < as_asked - recall_of(model, state, HOUR) < most_below


def test_a_fit_learns_how_much_easier_multiple_choice_is():
    kinds = np.random.default_rng(1).integers(2, size=8000)
    model = MODEL.fit(classroom(count=8000, question_type=kinds).history)
    written, choice = (recall_of(model, model.initial(["a"]), 0, question_type=k) for k in (0, 1))
    assert logit(choice) - logit(written) == pytest.approx(1.5, abs=0.3)


def test_the_stream_reveals_ability_and_difficulty(room, taught):
    assert np.corrcoef(abilities(taught.model, taught.profiles), room.ability)[0, 1] > 0.8
    difficulty = taught.model.difficulty(taught.evidence)
    assert np.corrcoef(difficulty, room.difficulty)[0, 1] > 0.9
    asked = answers(np.zeros(20))
    unseen = taught.model.predict(MODEL.initial([""] * 20), asked, np.zeros(20), difficulty)
    assert (np.argsort(unseen) == np.argsort(-difficulty)).all()


def test_a_trained_file_holds_terms_but_no_learners(room):
    fitted = Adaptive.model_validate_json(MODEL.fit(room.history).model_dump_json())
    assert fitted.model_dump().keys() == {"model", "weights", "terms"}
    evidence = fitted.known_evidence("set", [term for _, term in room.history.terms])
    assert np.corrcoef(fitted.difficulty(evidence), room.difficulty)[0, 1] > 0.9
    assert not fitted.known_evidence("another set", ["t0"]).any()
    assert not MODEL.terms


def test_evidence_can_be_saved_with_live_weights(taught):
    saved = taught.model.with_evidence({"set": {"a": np.array([1.0, 2.0])}})
    loaded = Adaptive.model_validate_json(saved.model_dump_json())
    assert loaded.weights == taught.model.weights
    assert loaded.known_evidence("set", ["b", "a"]).tolist() == [[0, 0], [1, 2]]
    assert loaded.fingerprint() != taught.model.fingerprint() != MODEL.fingerprint()


def test_predictions_do_not_depend_on_batching():
    history = classroom(count=300).history
    whole, single = (teach(MODEL, history, batch=size, learn=False) for size in (300, 1))
    assert (whole.predicted == single.predicted).all()
    assert (whole.evidence == single.evidence).all()


def test_replicas_merge_evidence_by_adding(room, taught):
    later = classroom(learners=100, count=8000).history
    parts = [
        History(*(column[later.learner % 8 == replica] for column in later[:4]), later.terms)
        for replica in range(8)
    ]
    evidence = taught.evidence
    for _ in range(2):
        gains = [teach(MODEL, part, evidence, learn=False).evidence - evidence for part in parts]
        evidence = evidence + sum(gains)
    assert np.corrcoef(MODEL.difficulty(evidence), room.difficulty)[0, 1] > 0.9
    assert np.abs(MODEL.difficulty(evidence)).max() < 3


def test_another_replica_carries_on_from_the_learned_bytes(room, taught):
    copy = MODEL.with_learned(taught.model.learned())
    history = classroom(count=300, seed=1).history
    assert teach(copy, history).model == teach(taught.model, history).model
    with pytest.raises(RecallqError, match="another version"):
        MODEL.with_learned(b"12345678")


def test_the_layouts_that_redis_holds_stay_as_they_are():
    assert sha256(MODEL.learned()).hexdigest().startswith("e66489219ec84f68")

    history = History(answers(), *np.zeros((3, 1), int), [("set", "perro")])
    (profile,) = teach(MODEL, history).profiles
    expected = recall_of(MODEL, MODEL.initial(["perro"]), 0).item()
    surprise, information = 1 - expected, expected * (1 - expected)
    form = [surprise / (2 + information), 0.2 * surprise, 0.04 * surprise]
    assert profile == pytest.approx([*form, information, START + 864, 1], abs=1e-9)


def test_learning_beats_frozen_weights(room, taught):
    frozen = teach(MODEL, room.history, learn=False)
    assert (
        log_loss(room.history, taught.predicted) < log_loss(room.history, frozen.predicted) - 0.01
    )


def test_a_lone_learner_still_teaches():
    history = classroom(learners=1, terms=600, count=4000, gap=1200, base=-2).history
    learning, frozen = (teach(MODEL, history, learn=each).predicted for each in (True, False))
    assert log_loss(history, learning) < log_loss(history, frozen) - 0.01


def bot(terms, behaviour, gap, count=6000):
    rng = np.random.default_rng(0)
    term = rng.integers(len(terms), size=count)
    turn = earlier_count(term, np.ones(count, bool))
    score = {"wrong": 0, "right": 1, "random": rng.random(count) < 0.5, "alternating": turn % 2}
    rows = answers(30 * DAY + np.arange(count) * gap, score[behaviour])
    return History(rows, np.zeros(count, int), term, term, terms)


@pytest.mark.parametrize("gap", [1, 120])
@pytest.mark.parametrize("behaviour", ["wrong", "right", "random", "alternating"])
def test_one_bot_drags_neither_weights_nor_difficulty(room, taught, behaviour, gap):
    flood = bot(room.history.terms, behaviour, gap)
    after = teach(taught.model, flood, taught.evidence, batch=2000)
    moved = MODEL.difficulty(after.evidence) - MODEL.difficulty(taught.evidence)
    assert np.abs(moved).max() < 0.35

    newcomers = classroom(count=2000, seed=1).history
    clean, dragged = (
        log_loss(newcomers, teach(each.model, newcomers, batch=2000, learn=False).predicted)
        for each in (taught, after)
    )
    assert dragged < clean + 0.005


def test_a_flood_of_answers_uses_up_its_learners_budget():
    rows, zero = answers(np.arange(2000.0)), np.zeros(2000, int)
    profiles, evidence = np.zeros((1, MODEL.profile_width)), np.zeros((2000, 2))
    state = MODEL.initial([""] * 2000)

    def counted():
        each = np.arange(2000)
        lessons = MODEL.observe(state, rows, each, profiles, zero, evidence, each)
        return np.count_nonzero(lessons[:, EXAMPLE][:, solver.EXAMPLE_COUNT])

    assert counted() == pytest.approx(300, abs=5)
    rows["at"] = START + DAY + np.arange(2000.0)
    assert counted() == pytest.approx(100, abs=5)


def test_learning_keeps_to_the_bounds_when_the_data_argues_against_them():
    history = classroom(learners=200, count=8000, gap=600).history
    turn = earlier_count(history.row, np.ones(8000, bool))
    history.answers["score"] = (turn + history.row) % 2  # a miss always foretells a hit
    model = teach(MODEL, history).model
    assert model.weights["last_answer"] == MODEL.assumptions["last_answer"].low
    assert Adaptive(weights=model.weights).weights == model.weights
    state = state_after(model, answers())
    assert (np.diff([recall_of(model, state, days * DAY)[0] for days in (1, 30, 365)]) < 0).all()
