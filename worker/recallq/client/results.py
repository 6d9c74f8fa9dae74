"""What `Client` and `Local` both return, and the checks that they share."""

from collections.abc import Collection, Sequence
from datetime import datetime
from numbers import Integral
from typing import NamedTuple

from recallq.errors import RecallqError
from recallq.events.event import TermSet
from recallq.events.sets import set_from_fields
from recallq.events.times import to_datetime
from recallq.store.queues import Question
from recallq.store.status import Status


class Progress(NamedTuple):
    """A deck's terms by stage. `due_at` is when the recall of one next falls below 80%."""

    unseen: int
    learning: int
    mastered: int
    done: bool
    due_at: datetime | None
    exam_at: datetime | None
    scored_at: datetime
    model: str


def progress_of(status: Status) -> Progress:
    return Progress(
        unseen=status.unseen,
        learning=status.learning,
        mastered=status.mastered,
        done=status.done,
        due_at=None if status.due_at is None else to_datetime(status.due_at * 1000),
        exam_at=None if status.exam_at is None else to_datetime(status.exam_at * 1000),
        scored_at=to_datetime(status.scored_at * 1000),
        model=status.model,
    )


def choose_questions(
    queue: list[Question], count: int | None, exclude: Collection[str]
) -> list[Question]:
    """The first `count` questions, or all, whose terms are not excluded."""
    excluded = {exclude} if isinstance(exclude, str) else set(exclude)
    return [question for question in queue if question.term_id not in excluded][:count]


def definition_of(set_id: str, terms: Sequence[str], directions: Sequence[str]) -> TermSet:
    """Raises RecallqError for a set that a worker would refuse."""
    if isinstance(terms, str):
        raise RecallqError("terms: should be a list of term ids")
    return set_from_fields({"set_id": set_id, "terms": list(terms), "directions": list(directions)})


def check_count(count: int | None, name: str = "count") -> None:
    if not isinstance(count, Integral | None):
        raise RecallqError(f"{name}: should be a whole number; got {count!r}")
    if count is not None and count < 1:
        raise RecallqError(f"{name}: should be at least 1; got {count}")
