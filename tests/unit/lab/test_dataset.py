import random

import pytest

from recallq.deck.identity import standing
from recallq.errors import RecallqError
from recallq.events.event import ANSWER, ERASE, MICROSECONDS, OPEN, UNDO, VIEW, Event
from recallq.lab.dataset import build_dataset


def event(event_id, at, kind=ANSWER, user="ana", set_id="s", term="perro", score=1.0):
    return Event(kind, user, set_id, term, event_id, at * MICROSECONDS, score=score)


def test_rows_are_put_in_time_order_and_can_be_found_again():
    history, position = build_dataset([event("a", 30), None, event("b", 10), event("c", 20, VIEW)])
    assert history.answers["at"].tolist() == [10, 20, 30]
    assert position.tolist() == [2, -1, 0, 1]


def test_a_row_is_one_learner_set_and_term():
    rows = [event("a", 1), event("a", 2, user="bo"), event("a", 3, set_id="t"), event("b", 4)]
    history, _ = build_dataset(rows)
    assert history.row[0] == history.row[3]
    assert len(set(history.row)) == 3
    assert history.terms == [("s", "perro"), ("t", "perro")]


def test_of_duplicates_the_earliest_counts_and_the_others_point_to_it():
    rows = [event("a", 9, score=0.0), event("b", 1), event("a", 5), event("a", 5)]
    history, position = build_dataset(rows)
    assert history.answers[["at", "score"]].tolist() == [(1, 1), (5, 1)]
    assert position.tolist() == [1, 0, 1, 1]


def test_ids_are_scoped_to_their_source_and_a_copy_without_one_points_to_its_original():
    web, ios = event("1", 1)._replace(source="/web"), event("1", 2)._replace(source="/ios")
    rows = [web, ios, ios._replace(source=""), web._replace(at=ios.at)]
    assert build_dataset(rows).position.tolist() == [0, 1, 1, 0]


def test_undone_and_erased_answers_do_not_count():
    rows = [
        event("a", 9, UNDO),
        event("a", 1),
        event("b", 2, user="bo"),
        event("", 2, ERASE, user="bo"),
        event("c", 3, user="bo"),
        event("d", 4, OPEN),
    ]
    assert build_dataset(rows).position.tolist() == [-1, -1, -1, -1, 0, -1]


def test_simultaneous_answers_keep_their_rows_order_except_within_a_term():
    rows = [event("z", 1, term="gato"), event("b", 1), event("y", 1, term="pez"), event("a", 1)]
    assert build_dataset(rows).position.tolist() == [0, 3, 2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_each_term_gets_the_events_that_the_worker_folds_in_its_order(seed):
    draw = random.Random(seed)
    rows = [
        event(
            str(draw.randrange(60)),
            draw.randrange(60),
            draw.choice([ANSWER] * 8 + [VIEW, UNDO]),
            term=draw.choice("abcd"),
            score=draw.random(),
        )
        for _ in range(120)
    ]
    history, _ = build_dataset(rows)
    for number, (_, term) in enumerate(history.terms):
        expected = [each.score for each in standing(rows) if each.term_id == term]
        assert history.answers["score"][history.term == number].tolist() == expected
    assert len(history.answers) == len(standing(rows))


def test_terms_are_numbered_alike_however_the_rows_are_sorted():
    rows = [event("c", 2, term="sol"), event("b", 1, term="gato"), event("a", 1, term="pez")]
    for ordered in (rows, rows[::-1]):
        assert [term for _, term in build_dataset(ordered).history.terms] == ["pez", "gato", "sol"]


@pytest.mark.parametrize("rows", [[], [None], [event("a", 1, VIEW)]])
def test_a_log_without_answers_is_refused(rows):
    with pytest.raises(RecallqError, match="no answers"):
        build_dataset(rows)
