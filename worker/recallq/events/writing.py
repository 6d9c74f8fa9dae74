"""Events and sets as native messages."""

from typing import Final

import msgspec

from recallq.events.documents import Document
from recallq.events.event import (
    ANSWER,
    DIRECTIONS,
    FORWARD,
    KINDS,
    QUESTION_TYPES,
    UNDO,
    WRITTEN,
    Event,
    TermSet,
)
from recallq.events.times import to_datetime

_to_json: Final = msgspec.json.Encoder().encode


def encode(event: Event) -> bytes:
    """Return native JSON that decodes to `event`. The decoder fills in an empty `event_id`."""
    return _to_json(event_fields(event))


def encode_set(term_set: TermSet) -> bytes:
    """Return native JSON that decodes to `term_set`."""
    directions = [DIRECTIONS[code] for code in term_set.directions]
    return _to_json({"set_id": term_set.set_id, "terms": term_set.terms, "directions": directions})


def event_fields(event: Event) -> Document:
    """Return the native fields of `event`, without those at their default. Times are datetimes."""
    fields: Document = {}
    if event.event_id and event.kind != UNDO:
        fields["event_id"] = event.event_id
    fields["user_id"] = event.user_id
    if event.set_id:
        fields["set_id"] = event.set_id
    if event.term_id:
        fields["term_id"] = event.term_id
    if event.kind == ANSWER:
        _add_answer(fields, event)
    if event.direction != FORWARD:
        fields["direction"] = DIRECTIONS[event.direction]
    if event.source:
        fields["event_source"] = event.source
    if event.kind != ANSWER:
        _add_action(fields, event)
    return fields


def _add_answer(fields: Document, answer: Event) -> None:
    fields["answered_at"] = to_datetime(answer.at)
    if answer.score in (1.0, 0.0):
        fields["correct"] = answer.score == 1.0
    else:
        fields["score"] = answer.score
    if answer.grade:
        fields["grade"] = answer.grade
    if answer.trials != 1:
        fields["trials"] = answer.trials
    if answer.question_type != WRITTEN:
        fields["question_type"] = QUESTION_TYPES[answer.question_type]
    if answer.choices:
        fields["choices"] = answer.choices


def _add_action(fields: Document, action: Event) -> None:
    fields["type"] = KINDS[action.kind]
    fields["at"] = to_datetime(action.at)
    if action.kind == UNDO:
        fields["target"] = action.event_id
    if action.exam_at:
        fields["exam_at"] = to_datetime(action.exam_at)
