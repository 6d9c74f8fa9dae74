import re
from pathlib import Path

import pytest

from recallq.client import Progress, Question, RecallqError
from recallq.local import Local

T = 1_800_000_000


def answer(term, correct=True, **fields):
    return {"user_id": "ana", "set_id": "s", "term_id": term, "correct": correct} | fields


@pytest.fixture
def local():
    local = Local(model="adaptive", learn=True)
    local.define_set("s", ["perro", "gato", "casa", "sol"], directions=["forward"])
    local.apply([{"type": "open", "user_id": "ana", "set_id": "s"}], now=T)
    return local


def terms(local, now=T + 60, **options):
    return [question.term_id for question in local.next_questions("ana", "s", now=now, **options)]


def test_results_are_the_clients_types(local):
    assert terms(local) == ["perro", "gato", "casa", "sol"]
    assert terms(local, count=2, exclude=["perro"]) == ["gato", "casa"]
    assert isinstance(local.next_questions("ana", "s", now=T)[0], Question)
    assert local.weakest("ana", 1, now=T) == local.next_questions("ana", "s", 1, now=T)
    progress = local.progress("ana", "s", now=T)
    assert isinstance(progress, Progress)
    assert (progress.unseen, progress.scored_at.timestamp(), progress.model) == (4, T, "adaptive")


def test_a_learner_with_no_deck_has_nothing(local):
    assert local.next_questions("bo", "s", now=T) == local.explain("bo", "s", now=T) == []
    assert (local.progress("bo", "s", now=T), local.sets("bo")) == (None, [])


def test_time_is_the_callers(local):
    local.apply([answer("perro", answered_at=T + 1e6)], now=T + 1)  # capped, as a record would

    def recall(now):
        cards = local.explain("ana", "s", now=now)
        return next(card["recall"] for card in cards if card["term_id"] == "perro")

    assert recall(T + 2) > recall(T + 86400) > recall(T + 1e7)


def test_a_count_that_is_no_number_is_refused_by_name(local):
    with pytest.raises(RecallqError, match="count: should be a whole number; got 's'"):
        local.weakest("ana", "s", now=T)


def test_an_invalid_event_stops_its_whole_batch(local):
    with pytest.raises(RecallqError, match="correct"):
        local.apply([answer("perro"), answer("gato", "perhaps")], now=T + 1)
    assert local.progress("ana", "s", now=T + 2).unseen == 4


def test_an_erasure_parts_before_from_after(local):
    erasure = {"type": "erase", "user_id": "ana"}
    local.apply([answer("perro"), erasure, answer("gato")], now=T + 1)
    cards = local.explain("ana", "s", now=T + 2)
    assert [card["term_id"] for card in cards if card["answers"]] == ["gato"]
    local.apply([erasure], now=T + 3)
    assert local.sets("ana") == []


def test_an_edit_reaches_a_deck_at_once(local):
    local.define_set("s", ["mar"])
    assert terms(local) == ["mar"]


@pytest.mark.parametrize(("learn", "first"), [(True, "casa"), (False, "perro")])
def test_what_others_found_hard_comes_first_if_it_learns(learn, first):
    local = Local(learn=learn)
    local.define_set("s", ["perro", "gato", "casa"])
    for user in range(20):
        answers = [answer(term, term != "casa", user_id=user) for term in ("perro", "gato", "casa")]
        local.apply(answers, now=T + user)
    local.apply([{"type": "open", "user_id": "ana", "set_id": "s"}], now=T + 30)
    assert terms(local)[0] == first


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "local.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert "assert" in example
    exec(example, {})
