"""Study rules: which terms may be asked next. They look at the answers, and never at a model.

Rests are counted in questions, not in time, so only an event can change what is eligible.
docs/study-rules.md gives the reason for each rule.
"""

from typing import NamedTuple

import numpy as np

from recallq.events.event import ANSWER
from recallq.models.groups import Runs
from recallq.models.protocol import PASS_MARK, Answers, Bools, Ints, State

# Rests: the questions between one of a term and its next.
HELD_FOR = 2
IN_PROGRESS_REST = 5
SPACED_REST = 32
MASTERED_REST = 128
DRILLED_REST = 512
LEFT_TO_CHOOSE_FROM = 10  # terms; rests after right answers shrink to leave this many

# Streaks: right answers in a row, or misses as a negative number.
MASTERED = 2
DRILLED = 5
OVERLEARNED = 10
STUCK = -6

IN_PROGRESS = 7  # terms
MISS_RETURNS_WITHIN = 7  # questions
MISSES_PER_EXTRA_PLACE = 75

# `met` has a bit for each direction that was answered or viewed, and `run` is each direction's
# streak. The term's `streak` counts right answers in any direction, but misses in the one last
# asked, so that an easy direction cannot hide a hard one.
PROGRESS_DTYPE = np.dtype([("met", "u1"), ("run", "i1", 2), ("streak", "i1")])


def advance(progress: State, answers: Answers) -> None:
    """Note one answer or view per row, in place."""
    card = np.arange(len(answers)), answers["direction"]
    answered, right = answers["kind"] == ANSWER, answers["score"] >= PASS_MARK
    run, streak = progress["run"][card], progress["streak"]
    after_miss = run.clip(-99, 0) - 1
    progress["run"][card] = np.where(answered, np.where(right, _after_hit(run), after_miss), run)
    progress["streak"] = np.where(answered, np.where(right, _after_hit(streak), after_miss), streak)
    progress["met"] |= 1 << answers["direction"]


def _after_hit(streak: Ints) -> Ints:
    longer: Ints = streak.clip(0, 99) + 1
    return longer


class Verdict(NamedTuple):
    eligible: Bools  # per term
    mastered: Bools  # per term
    room: Ints  # per deck: how many unseen terms may enter


def judge(
    progress: State, asked: Ints, waited: Ints, decks: Runs, unseen: Ints, set_size: Ints
) -> Verdict:
    """Apply the rules to the terms of many decks.

    Per term: `asked` has a bit for each direction to ask, and is 0 if the term is out of play;
    `waited` counts the questions since its last.
    Per deck: `set_size` is 0 without a set; `unseen` counts the set's terms that it has not met.
    """
    in_play = asked != 0
    run, streak = progress["run"], progress["streak"].copy()
    not_passed = (run[:, 0] <= 0).view(np.uint8) | (run[:, 1] <= 0).view(np.uint8) * 2
    passed = (asked & not_passed) == 0
    mastered = in_play & passed & (streak >= MASTERED)
    # Right answers count once every direction is right, or a model has ignored one for too long.
    streak *= passed | (streak < 0) | (streak >= DRILLED)

    table = np.minimum(set_size, _RESTS.shape[0] - 1) * 2 + (unseen > 0)
    rest = _RESTS.take(decks.spread(table * 256) + streak.view(np.uint8))
    eligible = in_play & (waited >= rest)

    room = np.zeros_like(unseen)
    if unseen.any():
        room = np.minimum(_places(streak, in_play, waited, decks.group, len(unseen)), unseen)
    idle = (decks.count(eligible) == 0) & (room == 0)
    if idle.any():
        resting = np.flatnonzero(in_play & decks.spread(idle))
        eligible[_longest_waiting(resting, waited, decks.group)] = True
    return Verdict(eligible, mastered, room)


def _rest(streak: int, has_unseen: bool, set_size: int) -> int:
    if streak < 0:
        return HELD_FOR << (-max(streak, STUCK) - 1)
    if streak == 0:
        return HELD_FOR
    if has_unseen and streak >= DRILLED:
        return DRILLED_REST  # or a model that scores unseen terms high would never reach them
    spare = set_size - LEFT_TO_CHOOSE_FROM
    if has_unseen and streak >= MASTERED:
        # Or, under a model that asks the oldest first, reviews would crowd out the rest of the set.
        return max(min(MASTERED_REST, 4 * spare), HELD_FOR)
    rest = min(IN_PROGRESS_REST if has_unseen else SPACED_REST, spare)
    if streak >= OVERLEARNED:
        rest *= 2  # or the terms that a model overrates would never be asked again
    return max(rest, HELD_FOR)


def _rest_table() -> Ints:
    """By set size, up to that which allows full rests; unseen terms; the streak's byte."""
    rests = [
        [
            [_rest(streak, has_unseen, size) for streak in range(STUCK, OVERLEARNED + 1)]
            for has_unseen in (False, True)
        ]
        for size in range(SPACED_REST + LEFT_TO_CHOOSE_FROM + 1)
    ]
    streaks = np.arange(256).astype(np.int8).clip(STUCK, OVERLEARNED)
    table: Ints = np.array(rests, np.int16).take(streaks - STUCK, axis=2)
    return table


_RESTS = _rest_table()


def _places(streak: Ints, in_play: Bools, waited: Ints, deck: Ints, decks: int) -> Ints:
    """Per deck, the places in progress that are free for unseen terms."""
    holding = np.flatnonzero(in_play & (streak < MASTERED))
    holder, held_streak, held_wait = deck[holding], streak[holding], waited[holding]
    places = IN_PROGRESS - np.bincount(holder, minlength=decks)

    # Stuck terms give way as others go well, and only very slowly if nothing does.
    if (stuck := held_streak <= STUCK).any():
        misses = np.bincount(holder[stuck], -held_streak[stuck], decks).astype(int)
        going_well = np.bincount(deck[in_play & (streak > 0)], minlength=decks)
        earned = going_well + misses // MISSES_PER_EXTRA_PLACE
        places += np.minimum(np.bincount(holder[stuck], minlength=decks), earned)

    # Unseen terms tend to score lowest, so they stand back for a missed term's last two chances.
    chances = MISS_RETURNS_WITHIN - held_wait
    places[holder[(held_streak == -1) & (chances > 0) & (chances <= 2)]] = 0
    return np.maximum(places, 0)


def _longest_waiting(terms: Ints, waited: Ints, deck: Ints) -> Ints:
    """For decks in which everything rests: a few terms, and a held one only if it must be."""
    waited, deck = waited[terms], deck[terms]
    resting = np.bincount(deck)
    longest = np.zeros(len(resting), waited.dtype)
    np.maximum.at(longest, deck, waited)
    few = (resting // 4).clip(3, LEFT_TO_CHOOSE_FROM)
    least_wait = np.minimum(np.maximum(longest - few + 1, HELD_FOR), longest)
    chosen: Ints = terms[waited >= least_wait[deck]]
    return chosen
