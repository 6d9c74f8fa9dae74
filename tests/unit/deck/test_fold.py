import itertools
import random
from collections import Counter

import ebisu
import pytest

from recallq.deck import log as deck_log
from recallq.deck.identity import plain_id, standing
from recallq.events.event import ANSWER, UNDO
from recallq.models.registry import MODEL_NAMES, load_model
from tests.support.decks import add, cards_of, new_deck, queue_of
from tests.support.events import answer, opening, random_log, undo, view, with_sources

EBISU = load_model("ebisu")


def build(batches, model=EBISU, deck=None):
    deck = deck or new_deck(model)
    results = []
    for batch in filter(None, batches):
        results.append(add(deck, batch, model))
        deck = results[-1].deck
    return deck, results


def state(deck, model=EBISU):
    """All that a deck holds, apart from the order in which it arrived."""
    by_term = {
        term: repr((deck.state_array()[row], deck.progress_array()[row]))
        for term, row in deck.log.rows.items()
    }
    events = sorted(deck.log.events())
    return by_term, events, deck.turns, deck.log.latest_at, queue_of(deck, model, 6000)


def taught(folded):
    """The answers that a model may learn from."""
    return folded.deck.log.events(folded.steps.at(folded.new_answers))


def in_batches(rng, events):
    while events:
        size = rng.choice([1, 1, 3, 40])
        yield events[:size]
        events = events[size:]


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("has_sources", [False, True])
def test_state_depends_only_on_which_events_exist(name, seed, has_sources):
    rng, model = random.Random(seed), load_model(name)
    events = random_log(rng, 120)
    events = with_sources(rng, events) if has_sources else events
    expected = state(build([events], model)[0], model)

    in_order = sorted(events, key=lambda event: event.at)
    assert state(build([[event] for event in in_order], model)[0], model) == expected
    nearly = sorted(events, key=lambda event: event.at + rng.uniform(0, 2e8))
    assert state(build(in_batches(rng, nearly), model)[0], model) == expected
    disordered = events + rng.choices(events, k=60)
    rng.shuffle(disordered)
    deck, _ = build(in_batches(rng, disordered), model)
    assert state(deck, model) == expected
    assert state(new_deck(model, data=deck.log.data), model) == expected


def test_answers_fold_in_order_of_time_then_id_as_the_ebisu_package_would():
    events = [
        answer("a", 7200, True, event_id="z"),
        answer("a", 7200, False, event_id="b"),
        answer("a", 0, True),
    ]
    deck, _ = build([[event] for event in events])

    reference = ebisu.updateRecall(ebisu.defaultModel(24), 1, 1, 24)
    reference = ebisu.updateRecall(reference, 0, 1, 2)
    reference = ebisu.updateRecall(reference, 1, 1, 0.001 / 3600)
    (card,) = cards_of(deck, EBISU, 36000)
    assert card["answers"] == 3
    assert card["recall"] == pytest.approx(ebisu.predictRecall(reference, 8, exact=True), abs=1e-6)


def test_of_two_events_with_one_id_the_earlier_stands():
    earlier, later = answer("a", 5, False, event_id="x"), answer("a", 9, True, event_id="x")
    alone = cards_of(build([[earlier]])[0], EBISU, 99)
    for batches in [[earlier], [later]], [[later], [earlier]]:
        deck, (_, second) = build(batches)
        assert cards_of(deck, EBISU, 99) == alone
        assert (second.extension.duplicates, taught(second)) == (1, [])


def test_an_id_is_scoped_to_its_term():
    deck, _ = build([[answer("a", 1, event_id="x")], [answer("b", 2, event_id="x")]])
    assert deck.turns == 2


@pytest.mark.parametrize("undo_first", [False, True])
def test_an_undone_answer_might_never_have_been_sent(undo_first):
    kept = [answer("a", 1), answer("b", 2), answer("c", 5)]
    mistakes = [answer("a", 3, False), answer("d", 4, False)]
    undos = [undo(mistake, 6) for mistake in mistakes]
    deck, _ = build([undos, kept, mistakes] if undo_first else [kept, mistakes, undos])
    never_sent, _ = build([kept])
    assert cards_of(deck, EBISU, 99) == cards_of(never_sent, EBISU, 99)
    assert state(deck)[2:] == state(never_sent)[2:]


def test_only_new_answers_are_offered_for_learning():
    first, second, late = answer("a", 1), answer("a", 5), answer("a", 3, False)
    _, (_, result) = build([[first, second], [first, late, view("a", 9), opening(9)]])
    assert (taught(result), result.extension.late, result.extension.duplicates) == ([late], 1, 1)
    alone, _ = build([[first]])
    assert result.before[result.new_answers].tobytes() == alone.states


def test_another_model_refolds_the_deck():
    events, bkt = random_log(random.Random(0), 60), load_model("bkt")
    deck, _ = build([events[:-1]])
    deck, _ = build([events[-1:]], bkt, new_deck(bkt, data=deck.log.data))
    assert state(deck, bkt) == state(build([events], bkt)[0], bkt)


def test_a_repeated_id_is_found_in_a_long_history():
    bkt = load_model("bkt")
    history = [answer("a", second, event_id=f"{second:>40}") for second in range(1500)]
    deck, _ = build([history], bkt)
    deck = new_deck(bkt, data=deck.log.data)
    resent = answer("a", 2000, event_id=history[3].event_id)
    deck, (result,) = build([[resent, answer("a", 2001)]], bkt, deck)
    assert (result.extension.duplicates, deck.turns) == (1, 1501)


def test_terms_may_share_an_id_without_a_refold():
    history = [answer(f"t{row}", row, event_id=f"{1:>200}") for row in range(256)]
    deck, _ = build([history])
    deck, (result,) = build([[answer("t256", 300, event_id=history[0].event_id)]], deck=deck)
    assert (len(result.steps.rows), deck.turns) == (1, 257)


def test_an_answer_is_late_only_behind_an_earlier_batch():
    late, tied = answer("b", 4), answer("c", 5)
    _, results = build([[answer("a", 5)], [late, tied, answer("d", 6)]])
    assert results[1].extension.late == 1


def test_terms_past_the_limit_are_refused_and_others_applied(monkeypatch):
    monkeypatch.setattr(deck_log, "MAX_TERMS_PER_DECK", 2)
    events = [answer(term, second) for second, term in enumerate("abca")]
    deck, (result,) = build([events])
    ((refused, error),) = result.extension.refused
    assert (refused, error.reason, deck.turns) == (events[2], "too_large", 3)
    assert events[2].event_id not in deck.recent


def test_a_full_deck_refuses_new_events_and_still_knows_its_own(monkeypatch):
    monkeypatch.setattr(deck_log, "MAX_EVENTS_PER_DECK", 3)
    events = [answer("a", second) for second in range(4)]
    deck, (first, again) = build([events, events[:3]])
    assert [event for event, _ in first.extension.refused] == events[3:]
    assert (again.extension.refused, again.extension.duplicates, deck.turns) == ([], 3, 3)


def test_a_deck_with_too_many_bytes_refuses_new_events(monkeypatch):
    monkeypatch.setattr(deck_log, "MAX_LOG_MB", 1 / 2**20)
    deck, (_, second) = build([[answer("a", 1)], [answer("a", 2)]])
    ((_, error),) = second.extension.refused
    assert (error.reason, deck.turns) == ("too_large", 1)


def test_folding_leaves_the_deck_that_it_was_given_as_it_was():
    events = random_log(random.Random(1), 60)
    deck, _ = build([events[:30]])
    before = state(deck), dict(deck.log.rows)
    for more in (events[30:], [answer("t1", 9000)], [answer("new", 9000)]):
        build([more], deck=deck)
        assert (state(deck), deck.log.rows) == before


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("has_sources", [False, True])
def test_turns_follow_the_order_of_the_answers_that_count(seed, has_sources):
    rng, bkt = random.Random(seed), load_model("bkt")
    events = random_log(rng, 40, span=300)
    events = with_sources(rng, events) if has_sources else events
    events.sort(key=lambda each: each.at + rng.uniform(0, 5e7))
    deck, _ = build(in_batches(rng, events), bkt)
    answers = [event for event in standing(events) if event.kind == ANSWER]
    expected = {event.term_id: turn for turn, event in enumerate(answers, 1)}
    turns = deck.progress_array()["turn"]
    assert {term: turns[row] for term, row in deck.log.rows.items() if turns[row]} == expected
    assert deck.turns == len(answers)


def test_an_answer_that_follows_all_others_is_one_step():
    deck, _ = build([[*(answer("a", second) for second in range(20)), answer("b", 30)]])
    _, (result,) = build([[answer("a", 35)]], deck=deck)
    assert len(result.steps.rows) == 1


WEB = answer("a", 1, event_id="1", source="/web")
IOS = answer("a", 2, False, event_id="1", source="/ios")


def without_sources(events):
    return [event._replace(source="") for event in events]


def test_an_id_is_scoped_to_its_source():
    retried = WEB._replace(at=IOS.at + 1)
    deck, results = build([[WEB], [IOS], [retried]])
    assert standing(deck.log.events()) == [WEB, IOS]
    assert [taught(result) for result in results] == [[WEB], [IOS], []]
    assert (deck.turns, deck.recent) == (2, ("1", "1", "1"))


@pytest.mark.parametrize(
    ("source", "left"), [("/web", [IOS]), ("/ios", [WEB]), ("/admin", []), ("", [])]
)
def test_an_undo_takes_its_own_sources_event_or_else_all_with_the_id(source, left):
    withdrawal = undo(WEB, 3)._replace(source=source)
    never_sent, _ = build([left])
    for events in itertools.permutations([WEB, IOS, withdrawal]):
        deck, _ = build([[event] for event in events])
        assert standing(deck.log.events()) == left
        assert cards_of(deck, EBISU, 99) == cards_of(never_sent, EBISU, 99)


def test_an_event_without_a_source_keeps_its_id_apart_from_other_events_with_one():
    (stored,) = without_sources([WEB])
    assert standing([stored, IOS]) == [stored, IOS]


def test_a_replay_that_adds_the_source_is_a_duplicate_and_teaches_nothing():
    deck, (_, replay) = build([without_sources([WEB]), [WEB]])
    assert (deck.turns, replay.extension.duplicates, taught(replay)) == (1, 1, [])


def test_replaying_one_of_two_sendings_with_its_source_counts_once():
    sendings = [WEB, WEB._replace(at=IOS.at)]
    for replayed in sendings:
        deck, _ = build([without_sources(sendings), [replayed]])
        assert [event.at for event in standing(deck.log.events())] == [WEB.at]


@pytest.mark.parametrize("seed", range(20))
def test_a_replay_over_events_stored_without_sources_doubles_nothing(seed):
    rng, bkt = random.Random(seed), load_model("bkt")
    events = [event for event in with_sources(rng, random_log(rng, 120)) if event.source]
    fresh, _ = build([events], bkt)
    deck, _ = build([without_sources(events)], bkt)
    published = Counter(map(plain_id, standing(e for e in events if e.kind != UNDO)))

    rng.shuffle(events)
    for batch in in_batches(rng, events):
        deck, (result,) = build([batch], bkt, deck)
        assert taught(result) == []
        assert Counter(map(plain_id, standing(deck.log.events()))) <= published

    assert standing(deck.log.events()) == standing(fresh.log.events())
    assert state(deck, bkt)[0] == state(fresh, bkt)[0]
    assert deck.turns == fresh.turns
