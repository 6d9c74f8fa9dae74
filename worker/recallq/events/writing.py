"""Events and sets as native messages."""

from datetime import datetime
from typing import Any, Final

import msgspec

from recallq.events.event import (
    ANSWER,
    DIRECTIONS,
    FORWARD,
    KINDS,
    QUESTION_TYPES,
    UNDO,
    VIEW,
    WRITTEN,
    Event,
    TermSet,
)
from recallq.events.times import to_datetime

_to_json: Final = msgspec.json.Encoder().encode


class _Message(msgspec.Struct, omit_defaults=True, gc=False):
    event_id: str = ""
    user_id: str = ""
    set_id: str = ""
    term_id: str = ""
    answered_at: datetime | None = None
    correct: bool | None = None
    score: float | None = None
    grade: int = 0
    trials: int = 1
    question_type: str = QUESTION_TYPES[WRITTEN]
    choices: int = 0
    direction: str = DIRECTIONS[FORWARD]
    event_source: str = ""
    type: str = KINDS[ANSWER]
    at: datetime | None = None
    target: str = ""
    exam_at: datetime | None = None


def encode(event: Event) -> bytes:
    """Native JSON that decodes to `event`. An empty `event_id` is left for the decoder to fill."""
    return _to_json(_message(event))


def encode_set(term_set: TermSet) -> bytes:
    """Native JSON that decodes to `term_set`."""
    directions = [DIRECTIONS[code] for code in term_set.directions]
    return _to_json({"set_id": term_set.set_id, "terms": term_set.terms, "directions": directions})


def event_fields(event: Event) -> dict[str, Any]:
    """The native fields of `event`, without those at their default. Times are datetimes."""
    fields: dict[str, Any] = msgspec.to_builtins(_message(event), builtin_types=[datetime])
    return fields


def _message(event: Event) -> _Message:
    kind, user, set_id, term, id_, at, direction, question, choices, score = event[:10]
    if kind == ANSWER:
        is_whole = score in (1.0, 0.0)
        return _Message(  # by position, which is quicker
            id_,
            user,
            set_id,
            term,
            to_datetime(at),
            score == 1.0 if is_whole else None,
            None if is_whole else score,
            event.grade,
            event.trials,
            QUESTION_TYPES[question],
            choices,
            DIRECTIONS[direction],
            event.source,
        )
    return _Message(
        event_id="" if kind == UNDO else id_,
        event_source=event.source,
        user_id=user,
        set_id=set_id,
        term_id=term,
        direction=DIRECTIONS[direction if kind == VIEW else FORWARD],
        type=KINDS[kind],
        at=to_datetime(at),
        target=id_ if kind == UNDO else "",
        exam_at=to_datetime(event.exam_at) if event.exam_at else None,
    )
