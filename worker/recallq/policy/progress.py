"""What the study rules keep of each term's answers."""

from typing import Final

import numpy as np

from recallq.compiled import compiled
from recallq.events.event import ANSWER
from recallq.models.protocol import PASS_MARK, Answers, Ints

_LONGEST_STREAK: Final = 100

# A streak counts right answers in a row, or misses in a row as a negative number.
PROGRESS_DTYPE: Final = np.dtype(
    [
        ("turn", "u4"),  # the place of the term's last answer among the deck's, from 1; or 0
        ("met", "u1"),  # a bit for each direction that was answered or viewed
        ("runs", "i1", 2),  # each direction's streak
        # The term's streak counts right answers in any direction, but misses in the one last
        # asked, so that an easy direction cannot hide a hard one.
        ("streak", "i1"),
    ]
)


@compiled
def note_answers(buffer: bytearray, turns: int, answers: Answers, rows: Ints) -> int:
    """Move each row's progress on, in place. Returns the deck's new number of answers."""
    progress = np.frombuffer(buffer, PROGRESS_DTYPE)
    for position in range(len(answers)):
        answer = answers[position]
        term = progress[rows[position]]
        direction = answer["direction"]
        term["met"] |= 1 << direction
        if answer["kind"] != ANSWER:
            continue
        turns += 1
        term["turn"] = turns
        if answer["score"] >= PASS_MARK:
            term["runs"][direction] = _after_hit(term["runs"][direction])
            term["streak"] = _after_hit(term["streak"])
        else:
            term["runs"][direction] = _after_miss(term["runs"][direction])
            term["streak"] = term["runs"][direction]
    return turns


@compiled
def _after_hit(streak: int) -> int:
    return min(max(streak, 0) + 1, _LONGEST_STREAK)


@compiled
def _after_miss(streak: int) -> int:
    return max(min(streak, 0) - 1, -_LONGEST_STREAK)
