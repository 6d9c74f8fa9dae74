"""The study rules. They look at the answers, and never at a model's predictions.

Rests are counted in questions, so only an event changes what is eligible.
docs/study-rules.md gives the reason for each rule.
"""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from recallq.compiled import compiled
from recallq.models.protocol import Bools, Ints, State
from recallq.policy.lowest import lowest
from recallq.policy.verdict import AS_MET, NOT_IN_SET, Verdict

# Rests: the questions between one of a term and its next.
HELD_FOR: Final = 2
IN_PROGRESS_REST: Final = 5
SPACED_REST: Final = 32
MASTERED_REST: Final = 128
DRILLED_REST: Final = 512
LEFT_TO_CHOOSE_FROM: Final = 10  # terms; rests after right answers shrink to leave this many

# Streaks
MASTERED: Final = 2
DRILLED: Final = 5
OVERLEARNED: Final = 10
STUCK: Final = -6

IN_PROGRESS: Final = 7  # terms
MISS_RETURNS_WITHIN: Final = 7  # questions
MISSES_PER_EXTRA_PLACE: Final = 75

_NEVER_ASKED: Final = 2**31  # questions waited

Directions = NDArray[np.uint8]


@compiled
def judge(
    progress: State,
    numbers: Ints,
    turns: int,
    is_opened: bool,
    terms: State,
    set_size: int,
    now: float,
) -> Verdict:
    """Apply the rules to a deck at the time `now`.

    The first four describe the deck: each row's progress and its term's number, the count of its
    answers, and whether it has been opened. `terms` and `set_size` describe the set.
    """
    directions = np.zeros(len(progress), np.uint8)
    has_begun = is_opened  # a deck whose events were all undone has not
    seen = mastered = 0
    for row in range(len(progress)):
        term = progress[row]
        directions[row] = _directions_in_play(term["met"], terms[numbers[row]]["directions"])
        has_begun |= term["met"] != 0
        if directions[row]:
            seen += 1
            mastered += _has_passed(term, directions[row]) and term["streak"] >= MASTERED
    unseen = max(set_size - seen, 0) if has_begun else 0

    eligible = np.zeros(len(progress), np.bool_)
    for row in range(len(progress)):
        if directions[row]:
            rest = _rest(_streak(progress[row], directions[row]), unseen > 0, set_size)
            eligible[row] = _waited(progress[row], turns) >= rest

    room = _free_places(progress, directions, turns) if unseen else 0
    admitted = _hardest_unseen(progress, numbers, terms, room)
    if not (eligible.any() or len(admitted)):
        eligible = _longest_waiting(progress, directions, turns)
    return Verdict(directions, eligible, admitted, np.inf, unseen, seen - mastered, mastered)


@compiled
def _directions_in_play(met: int, asked: int) -> int:
    if not met:
        return 0
    return met if asked == AS_MET else asked


@compiled
def _has_passed(term: np.void, directions: int) -> bool:
    """Whether the last answer was right in each of these directions."""
    fails_forward = directions & 1 != 0 and term["runs"][0] <= 0
    fails_reverse = directions & 2 != 0 and term["runs"][1] <= 0
    return not (fails_forward or fails_reverse)


@compiled
def _streak(term: np.void, directions: int) -> int:
    """Right answers count once every direction is right, or a model has ignored one too long."""
    streak = int(term["streak"])
    if 0 < streak < DRILLED and not _has_passed(term, directions):
        return 0
    return streak


@compiled
def _waited(term: np.void, turns: int) -> int:
    """The questions since the term's last."""
    return turns - int(term["turn"]) if term["turn"] else _NEVER_ASKED


@compiled
def _rest(streak: int, has_unseen: bool, set_size: int) -> int:
    if streak < 0:
        misses = -max(streak, STUCK)
        return HELD_FOR << (misses - 1)
    if streak == 0:
        return HELD_FOR
    if has_unseen and streak >= DRILLED:
        return DRILLED_REST  # Or a model that scores unseen terms high would never reach them.
    spare = set_size - LEFT_TO_CHOOSE_FROM
    if has_unseen and streak >= MASTERED:
        # Or, under a model that asks the oldest first, reviews would crowd out the rest of the set.
        return max(min(MASTERED_REST, 4 * spare), HELD_FOR)
    rest = min(IN_PROGRESS_REST if has_unseen else SPACED_REST, spare)
    if streak >= OVERLEARNED:
        rest *= 2  # Or the terms that a model overrates would never be asked again.
    return max(rest, HELD_FOR)


@compiled
def _free_places(progress: State, directions: Directions, turns: int) -> int:
    """How many of the places in progress are free for unseen terms."""
    in_progress = going_well = stuck = misses_on_stuck = 0
    for row in range(len(progress)):
        if not directions[row]:
            continue
        streak = _streak(progress[row], directions[row])
        in_progress += streak < MASTERED
        going_well += streak > 0
        if streak <= STUCK:
            stuck += 1
            misses_on_stuck -= streak
        # Unseen terms tend to score lowest, so they stand back for a miss's last two chances.
        chances_left = MISS_RETURNS_WITHIN - _waited(progress[row], turns)
        if streak == -1 and 0 < chances_left <= 2:
            return 0

    # Stuck terms give way as others go well, and only very slowly if nothing does.
    given_up = min(stuck, going_well + misses_on_stuck // MISSES_PER_EXTRA_PLACE)
    return max(IN_PROGRESS - in_progress + given_up, 0)


@compiled
def _hardest_unseen(progress: State, numbers: Ints, terms: State, count: int) -> Ints:
    """The numbers of up to `count` unseen terms. Those equally hard come in the set's order."""
    if not count:
        return np.empty(0, np.int64)
    ease = np.empty(len(terms))
    order = np.empty(len(terms), np.int64)
    for number in range(len(terms)):
        term = terms[number]
        ease[number] = np.inf if term["directions"] == NOT_IN_SET else -term["difficulty"]
        order[number] = term["order"]
    for row in range(len(progress)):
        if progress[row]["met"]:
            ease[numbers[row]] = np.inf
    return lowest(ease, order, count)


@compiled
def _longest_waiting(progress: State, directions: Directions, turns: int) -> Bools:
    """For a deck in which everything rests: a few terms, and a held one only if it must be."""
    resting = longest_wait = 0
    for row in range(len(progress)):
        if directions[row]:
            resting += 1
            longest_wait = max(longest_wait, _waited(progress[row], turns))

    few = min(max(resting // 4, 3), LEFT_TO_CHOOSE_FROM)
    least_wait = min(max(longest_wait - few + 1, HELD_FOR), longest_wait)
    chosen = np.zeros(len(progress), np.bool_)
    for row in range(len(progress)):
        chosen[row] = directions[row] != 0 and _waited(progress[row], turns) >= least_wait
    return chosen
