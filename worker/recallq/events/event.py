"""What every wire format decodes to: validated events with their defaults filled in."""

from typing import Final, NamedTuple

from recallq.errors import RecallqError

# The codes are positions in these tuples. They are stored in Redis, so only ever append.
KINDS: Final = ("answer", "view", "undo", "open", "erase")
ANSWER, VIEW, UNDO, OPEN, ERASE = range(5)
DIRECTIONS: Final = ("forward", "reverse")
FORWARD, REVERSE = range(2)
QUESTION_TYPES: Final = ("written", "multiple_choice", "true_false", "flashcard")
WRITTEN, MULTIPLE_CHOICE, TRUE_FALSE, FLASHCARD = range(4)

UNDO_PREFIX: Final = "undo:"  # a status lists an undo by this and the id of its target

MICROSECONDS: Final = 1_000_000  # in a second
MAX_TERMS_PER_DECK: Final = 100_000


class Event(NamedTuple):
    """One thing that a learner did. Fields that its kind lacks are empty or zero."""

    kind: int
    user_id: str
    set_id: str
    term_id: str
    event_id: str  # for an undo, the id of its target
    at: int  # epoch microseconds
    direction: int = FORWARD
    question_type: int = WRITTEN
    choices: int = 0  # 0 when not given; below 2**16
    score: float = 0.0  # 0 to 1; with several trials, the share that was right
    grade: int = 0  # 1 to 4; 0 when not given
    trials: int = 1  # below 2**16
    exam_at: int = 0  # epoch microseconds; 0 when not given
    source: str = ""  # the producer within which `event_id` is unique; empty if there is none


class TermSet(NamedTuple):
    """A set's definition. Terms are distinct, in the order given."""

    set_id: str
    terms: tuple[str, ...]
    directions: tuple[int, ...] = (FORWARD,)


class BadEventError(RecallqError):
    """Input that can never be applied.

    `reason` comes from a small fixed vocabulary, so it can label a metric. The message names the
    field and what is wrong with it.
    """

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
