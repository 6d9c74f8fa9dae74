"""The study rules, as a client that only ever asks the head of the queue meets them."""

import random
from collections import Counter
from functools import cache
from itertools import pairwise

import pytest

from recallq.events.event import DIRECTIONS, MULTIPLE_CHOICE, TermSet
from recallq.models.registry import MODEL_NAMES, load_model
from tests.support.decks import add, cards_of, new_deck, queue_of
from tests.support.events import answer, opening, undo, view

DAY = 86400
BOTH = (0, 1)

every_model = pytest.mark.parametrize("name", MODEL_NAMES)
every_pace = pytest.mark.parametrize("pace", [0.01, 5])


def names(count):
    return tuple(f"t{number}" for number in range(count))


class Client:
    """`knows(term, direction, times_asked)` gives each answer. Terms are numbers."""

    def __init__(self, knows, terms=40, directions=(0,), exam=None, history=(), **content):
        self.definition = TermSet("s", names(terms), directions) if terms else None
        self.knows, self.content = knows, content
        self.first_events = [opening(0, exam=exam), *history]
        self.asked, self.sides, self.right, self.queues = [], [], [], []

    def reply(self, queue, seconds):
        side, term_id = queue.members[0].split(":")
        term, direction = int(term_id[1:]), DIRECTIONS.index(side)
        right = self.knows(term, direction, self.asked.count(term))
        self.asked.append(term)
        self.sides.append(direction)
        self.right.append(right)
        self.queues.append(queue)
        return answer(term_id, seconds, right, direction=direction, **self.content)

    def turns(self, term):
        return [turn for turn, asked in enumerate(self.asked) if asked == term]

    def most_in_progress(self):
        """The most terms that were being learned as a new one entered, counting the new one."""
        entries = [self.asked.index(term) for term in set(self.asked)]
        return 1 + max(self.queues[turn].learning - self.stuck_at(turn) for turn in entries)

    def stuck_at(self, turn):
        """Terms missed six times in a row, which may give up their places."""
        answers = {}
        for term, right in zip(self.asked[:turn], self.right, strict=False):
            answers.setdefault(term, []).append(right)
        return sum(each[-6:] == [False] * 6 for each in answers.values())


def study(clients, name, times):
    """Ask every client a question at each of `times`."""
    model = load_model(name)
    for client in clients:
        deck = add(new_deck(model, client.definition), client.first_events, model).deck
        for seconds in times:
            reply = client.reply(queue_of(deck, model, seconds, 10, 1.0), seconds)
            deck = add(deck, [reply], model).deck
        client.deck = deck


def always(*_):
    return True


def never(*_):
    return False


def all_but(*missed):
    return lambda term, *_: term not in missed


def by_chance(share, seed=0):
    rng = random.Random(seed)
    return lambda *_: rng.random() < share


def slips_once(missed):
    return lambda term, _, times_asked: term != missed or times_asked > 0


@cache
def sitting(name, pace):
    """300 questions for each kind of learner and deck."""
    choice = {"question_type": MULTIPLE_CHOICE, "choices": 4}
    answered = [answer(term, place - 40) for place, term in enumerate(names(40))]
    clients = {
        "knows all": Client(always),
        "knows all, both ways": Client(always, directions=BOTH),
        "knows all, by choice": Client(always, **choice),
        "knows all, five both ways": Client(always, 5, BOTH),
        "knows all, distant exam": Client(always, exam=90 * DAY),
        "knows all, distant exam, both ways": Client(always, 12, BOTH, exam=90 * DAY),
        "misses all": Client(never),
        "misses all, both ways": Client(never, directions=BOTH),
        "misses all, of 10,000": Client(never, 10_000),
        "70%": Client(by_chance(0.7)),
        "70%, of 10,000": Client(by_chance(0.7), 10_000),
        "misses at first, of 10,000": Client(lambda _, __, times_asked: times_asked, 10_000),
        "hard first": Client(all_but(0, 1, 2)),
        "hard scattered": Client(all_but(4, 19, 39)),
        "hard, both ways": Client(all_but(0, 1, 2), directions=BOTH),
        "hard in reverse": Client(lambda term, side, _: term > 2 or not side, directions=BOTH),
        "hard, by choice": Client(all_but(0, 1, 2), **choice),
        "hard, exam": Client(all_but(0, 1, 2), exam=DAY),
        "hard, no set": Client(all_but(0, 1, 2), 0, history=answered),
        "ten stuck": Client(all_but(*range(0, 20, 2))),
        "first seven stuck": Client(all_but(*range(7))),
        **{f"{size} terms": Client(by_chance(0.5), size, BOTH) for size in (1, 2, 3, 4)},
        **{f"slips on {term}": Client(slips_once(term)) for term in (0, 3, 6, 20, 39)},
    }
    study(list(clients.values()), name, [pace * turn for turn in range(1, 301)])
    return clients


def starting(prefix, clients):
    return [(label, client) for label, client in clients.items() if label.startswith(prefix)]


@every_model
@every_pace
def test_a_term_is_held_back_for_two_questions_unless_there_is_nothing_else(name, pace):
    for label, client in sitting(name, pace).items():
        held = {"1 terms": 0, "2 terms": 1}.get(label, 2)
        for turn, queue in enumerate(client.queues):
            queued = {int(member.split(":t")[1]) for member in queue.members}
            assert queued, label
            assert queued.isdisjoint(client.asked[max(turn - held, 0) : turn]), label


@every_model
@every_pace
def test_about_seven_terms_are_in_progress(name, pace):
    clients = sitting(name, pace)
    for label, client in starting("misses all", clients):
        assert len(client.queues[0].members) == 7, label
        assert len(set(client.asked[:75])) == 7, label
        assert len(set(client.asked)) <= 10, label
    for label in "knows all", "70%", "70%, of 10,000", "misses at first, of 10,000":
        assert clients[label].most_in_progress() <= 7, label
        assert len(set(clients[label].asked)) >= 40, label


@every_model
@every_pace
def test_a_large_set_goes_back_over_its_terms_as_it_brings_new_ones(name, pace):
    for label in "70%, of 10,000", "misses at first, of 10,000":
        last = sitting(name, pace)[label].queues[-1]
        assert last.learning <= 10 < 39 < last.mastered, label
        assert last.unseen + last.learning + last.mastered == 10_000


@every_pace
def test_under_the_default_model_a_first_miss_returns_within_seven_questions(pace):
    for label, client in starting("slips", sitting("adaptive", pace)):
        missed, again, *_ = client.turns(int(label.split()[-1]))
        assert again - missed <= 7, label


@every_model
@every_pace
def test_three_terms_that_are_always_missed_do_not_take_over(name, pace):
    for label, client in starting("hard", sitting(name, pace)):
        turns = Counter(client.asked)
        assert max(turns.values()) <= 30, label
        assert len(turns) == 40 or label == "hard, no set", label


@every_model
@every_pace
def test_each_further_miss_doubles_a_rest(name, pace):
    turns = sitting(name, pace)["hard first"].turns(0)
    rests = [later - earlier - 1 for earlier, later in pairwise(turns)]
    assert len(rests) >= 4
    assert all(rest >= min(2 << misses, 64) for misses, rest in enumerate(rests))


@every_model
@every_pace
def test_more_stuck_terms_than_places_do_not_keep_the_others_out(name, pace):
    for label in "ten stuck", "first seven stuck":
        assert len(set(sitting(name, pace)[label].asked)) == 40, label


@every_model
@every_pace
def test_a_learner_who_knows_everything_sees_it_all_and_finishes(name, pace):
    for label, client in starting("knows all", sitting(name, pace)):
        last = client.queues[-1]
        assert last.unseen == 0, label
        assert last.learning == 0 or "distant exam, both ways" in label, label
    assert len(set(sitting(name, pace)["knows all"].asked[:120])) == 40  # mastery takes 80


@every_model
def test_the_direction_that_is_missed_is_asked_more(name):
    client = sitting(name, 5)["hard in reverse"]
    sides = Counter(client.sides[turn] for term in range(3) for turn in client.turns(term))
    assert sides[1] >= sides[0]
    assert client.queues[-1].mastered <= 37


@every_model
def test_after_days_away_the_missed_terms_come_back_soon(name):
    slipped = {3, 11}
    history = [
        answer(f"t{term}", 100 * round_ + term - 999, term not in slipped or round_ == 0)
        for round_ in range(2)
        for term in range(20)
    ]
    client = Client(always, 20, history=history)
    study([client], name, [5 * DAY + 5 * turn for turn in range(40)])
    assert slipped <= set(client.asked[:4])
    assert client.queues[-1].mastered == 20


def test_terms_that_the_model_overrates_are_still_asked_before_an_exam():
    """Scores for an exam do not fall with waiting, so nothing else would bring them back."""
    client = Client(lambda term, _, times_asked: term < 9 or times_asked > 5, exam=DAY)
    study([client], "adaptive", [5 * turn for turn in range(1, 900)])
    assert set(client.asked[-120:]) == set(range(40))


def ranked(events, terms=40, directions=(0,), name="adaptive", seconds=5000):
    client, model = Client(always, terms, directions, history=events), load_model(name)
    study([client], name, [])
    return queue_of(client.deck, model, seconds, 10, 1.0), cards_of(client.deck, model, seconds)


@every_model
@pytest.mark.parametrize("terms", [0, 12])
def test_without_a_set_or_in_a_small_one_all_but_the_last_two_are_eligible(name, terms):
    rng, deck = random.Random(1), names(terms or 30)
    events = [
        answer(term, 100 * round_ + place, round_ != 2 or rng.random() < 0.7)
        for round_ in range(4)
        for place, term in enumerate(deck)
    ]
    queue, cards = ranked(events, terms, name=name)
    assert {card["term_id"] for card in cards if not card["eligible"]} == set(deck[-2:])
    lowest = sorted(card["recall"] for card in cards if card["eligible"])[:10]
    assert queue.scores == pytest.approx(lowest, abs=1e-6)


@pytest.mark.parametrize(
    ("answers", "directions", "mastered"),
    [
        ("F", (0,), False),
        ("FF", (0,), True),
        ("fFF", (0,), True),
        ("FFf", (0,), False),
        ("FFFFFF", BOTH, False),
        ("FR", BOTH, True),
        ("rFF", BOTH, False),
        ("F" * 300, (0,), True),
        ("f" * 300, (0,), False),
    ],
    ids=lambda value: str(value)[:8],
)
def test_mastery_takes_two_right_answers_in_a_row_and_every_direction(
    answers, directions, mastered
):
    """A capital is a right answer, forward or in reverse."""
    events = [
        answer("t0", second, letter.isupper(), direction=int(letter in "Rr"))
        for second, letter in enumerate(answers)
    ]
    queue, _ = ranked(events, 3, directions, "bkt")
    assert (queue.unseen, queue.learning, queue.mastered) == (2, 1 - mastered, mastered)


def test_a_view_takes_a_place_but_is_no_question():
    queue, _ = ranked([answer("t0", 1, False), view("t0", 2), view("t20", 3), view("t21", 4)])
    expected = {f"forward:t{term}" for term in (1, 2, 3, 4, 20, 21)}
    assert (set(queue.members), queue.learning) == (expected, 3)


def test_undoing_misses_undoes_their_rest():
    misses = [answer("t0", second, False) for second in range(1, 5)]
    others = [answer("t1", 8), answer("t2", 9)]
    assert "forward:t0" not in ranked([*misses, *others])[0].members
    undone = ranked([*(undo(miss, 20) for miss in misses[1:]), *misses, *others])
    assert undone == ranked([misses[0], *others])
    assert "forward:t0" in undone[0].members
