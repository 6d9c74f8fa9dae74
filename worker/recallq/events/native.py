"""Native messages to events. Every other format is validated here too."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Final

import msgspec
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from recallq.events import reasons
from recallq.events.event import (
    ANSWER,
    DIRECTIONS,
    ERASE,
    FORWARD,
    KINDS,
    OPEN,
    QUESTION_TYPES,
    UNDO,
    WRITTEN,
    BadEventError,
    Event,
    TermSet,
)
from recallq.events.messages import DEFAULT_SET, MAX_ID_BYTES, SET_AND_TERM, Message, SetDefinition
from recallq.events.reasons import FieldError, brief
from recallq.events.spelling import respell
from recallq.events.times import LATEST, TimeParser

# On records that recallq writes, so that a worker with a mapping still reads them as native.
NATIVE_HEADER: Final = ("recallq-format", b"native")

Validated = dict[str, Any]  # a Message

_MESSAGE: Final = TypeAdapter(Message).validator
_SET: Final = TypeAdapter(SetDefinition).validator
_KIND: Final = {None: ANSWER} | {name: code for code, name in enumerate(KINDS)}
_DIRECTION: Final = {None: FORWARD} | {name: code for code, name in enumerate(DIRECTIONS)}
_QUESTION: Final = {None: WRITTEN} | {name: code for code, name in enumerate(QUESTION_TYPES)}
_ISO_TIMES: Final = TimeParser()
_UUID: Final = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_HASH: Final = blake2b(digest_size=8)  # copying one is quicker than starting one
_new: Final = tuple.__new__  # a NamedTuple's own is written in Python
_pack: Final = msgspec.msgpack.Encoder().encode


def parse_json(data: bytes | str) -> Any:
    """Any JSON value. Raises BadEventError."""
    try:
        return from_json(data)
    except ValueError as error:
        raise BadEventError(reasons.MALFORMED, f"Invalid JSON: {error}") from None


def parse_object(data: bytes | str) -> dict[str, Any]:
    """A JSON object, not yet validated. Raises BadEventError."""
    document = parse_json(data)
    if not isinstance(document, dict):
        raise BadEventError(reasons.MALFORMED, "Not a JSON object")
    return document


def event_from_json(data: bytes, received: int | None, times: TimeParser = _ISO_TIMES) -> Event:
    """The event in native JSON, with strict types. Raises BadEventError.

    `received`, in epoch microseconds, stands in for a missing time and caps a later one.
    """
    try:
        message = _MESSAGE.validate_json(data, strict=True)
    except ValidationError as error:
        raise _refusal(_event_problem(error)) from None
    return event_from_message(message, received, times)


def event_from_fields(
    fields: Mapping[str, Any], received: int | None = None, times: TimeParser = _ISO_TIMES
) -> Event:
    """Like `event_from_json`, for native fields whose values may be spelled as in a spreadsheet."""
    return event_from_message(validate(fields), received, times)


def validate(fields: Mapping[str, Any]) -> Validated:
    """Raises BadEventError."""
    try:
        message: Validated = _MESSAGE.validate_python(fields)
    except ValidationError:
        try:
            message = _MESSAGE.validate_python(respell(fields))
        except ValidationError as error:
            raise _refusal(_event_problem(error)) from None
    if fields.get("grade") is True:  # it would pass as 1, which means wrong
        raise FieldError(reasons.INVALID_FIELD, "grade", "should be 1 to 4, not true")
    return message


def event_from_message(message: Validated, received: int | None, times: TimeParser) -> Event:
    """Fills in the defaults. Raises BadEventError."""
    kind = _KIND[message.get("type")]
    time_field = "at" if kind else "answered_at"
    if (given := message.get(time_field)) is not None:
        at = times.parse(given, time_field)
    elif received is not None:
        at = received
    else:
        raise FieldError(reasons.MISSING_FIELD, time_field, "missing")
    user_id, term_id = message["user_id"], message.get("term_id") or ""
    set_id = "" if kind == ERASE else message.get("set_id") or DEFAULT_SET
    id_field = "target" if kind == UNDO else "event_id"
    event_id = message.get(id_field) or ""
    if len(f"{user_id}{set_id}{term_id}{event_id}".encode()) > MAX_ID_BYTES:  # then one may be
        for field in ("user_id", "set_id", "term_id", id_field):
            _checked_id(message.get(field) or "", field)
    score, grade = (0.0, 0) if kind else _outcome(message)
    exam_at = message.get("exam_at")
    fields = [
        kind,
        user_id,
        set_id,
        term_id,
        event_id,
        at,
        _DIRECTION[message.get("direction")],
        _QUESTION[message.get("question_type")],
        message.get("choices") or 0,
        score,
        grade,
        message.get("trials") or 1,
        0 if exam_at is None else times.parse(exam_at, "exam_at"),
    ]
    if not event_id:  # before the cap, so that a copy received later has the same id
        digest = _HASH.copy()
        digest.update(_pack(fields))
        fields[4] = digest.hexdigest()
    if at > (received or LATEST):
        fields[5] = received
    source = message.get("event_source")
    fields.append(_scope(source, kind, event_id) if source else "")  # It is no part of the hash.
    return _new(Event, fields)


def _scope(source: str, kind: int, given_id: str) -> str:
    """The source to keep with an event. It takes room in Redis, so it is kept only if needed.

    A default id and a UUID are unique by themselves, and the id of an open or an erase is never
    compared with another.
    """
    if not given_id or kind in (OPEN, ERASE) or _UUID.fullmatch(given_id):
        return ""
    if len(data := source.encode()) > MAX_ID_BYTES:  # CloudEvents sets no limit on a source.
        return blake2b(data, digest_size=16).hexdigest()
    return source


def _checked_id(text: str, field: str) -> str:
    """Pydantic counts characters, but the limit is in bytes."""
    if (size := len(text.encode())) > MAX_ID_BYTES:
        raise reasons.too_large(field, size, MAX_ID_BYTES)
    return text


def _outcome(message: Validated) -> tuple[float, int]:
    """The score, and the grade unless it contradicts the score."""
    score, correct, grade = message.get("score"), message.get("correct"), message.get("grade")
    if score is not None:
        score += 0.0  # -0.0 would hash differently
    elif correct is not None:
        score = 1.0 if correct else 0.0
    elif grade is not None:
        score = 1.0 if grade > 1 else 0.0
    else:
        raise FieldError(
            reasons.MISSING_FIELD, "correct", "an answer needs correct, grade or score"
        )
    return score, grade if grade and (grade > 1) == (score >= 0.5) else 0


def set_from_fields(fields: Any, key: str | None = None) -> TermSet:
    """The set that a parsed message defines. `key`, if given, must agree with its `set_id`."""
    try:
        message = _SET.validate_python(fields, strict=True)
    except ValidationError as error:
        raise _refusal(dict(error.errors()[0])) from None
    set_id = _checked_id(message.get("set_id") or "", "set_id") or key
    if not set_id:
        raise FieldError(reasons.MISSING_FIELD, "set_id", "missing")
    if key and key != set_id:
        problem = f"{brief(set_id)} differs from the record's key {brief(key)}"
        raise FieldError(reasons.INVALID_FIELD, "set_id", problem)
    terms = dict.fromkeys(_checked_id(term, "terms") for term in message["terms"])
    directions = {_DIRECTION[name] for name in message.get("directions") or [None]}
    return TermSet(set_id, tuple(terms), tuple(sorted(directions)))


def _event_problem(error: ValidationError) -> dict[str, Any]:
    """The first problem under the type that the message claims, located by field alone."""
    problems = error.errors(include_url=False)
    if all(problem["loc"] != ("Answer", "type") for problem in problems):
        return {**problems[0], "loc": problems[0]["loc"][1:]}
    other = next(problem for problem in problems if problem["loc"][0] != "Answer")
    if other["type"].startswith("union_tag"):
        expected = f"should be one of {', '.join(KINDS)}"
        return {**other, "loc": ("type",), "msg": expected, "input": other["input"]["type"]}
    _, kind, *place = other["loc"]
    if kind == KINDS[ERASE] and place[0] in SET_AND_TERM:
        expected = "should be left out, as an erase removes all of a learner's sets"
        return {**other, "loc": place, "msg": expected}
    return {**other, "loc": place}


def _refusal(problem: dict[str, Any]) -> BadEventError:
    if problem["type"] == "json_invalid":
        return BadEventError(reasons.MALFORMED, problem["msg"])
    if not problem["loc"]:
        return BadEventError(reasons.MALFORMED, "Not a JSON object")
    field = problem["loc"][0]
    if problem["type"] == "missing":
        return FieldError(reasons.MISSING_FIELD, field, "missing")
    expected = problem["msg"].removeprefix("Input ").removesuffix(", unable to interpret input")
    if problem["type"] in ("too_long", "string_too_long"):
        return FieldError(reasons.TOO_LARGE, field, expected)
    return FieldError(reasons.INVALID_FIELD, field, f"{expected}; got {brief(problem['input'])}")
