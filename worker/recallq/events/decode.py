"""From a Kafka record's bytes to an Event.

A native answer goes through `Decoder.decode`, `event_from_json` and `event_from_message`. Every
other format is first turned into native fields, and then joins it by way of `event_from_fields`.
"""

import re
import time
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Final, Protocol

import msgspec
from pydantic import TypeAdapter, ValidationError

from recallq.errors import RecallqError
from recallq.events import reasons
from recallq.events.documents import Document, as_document
from recallq.events.envelope import Envelope, Headers
from recallq.events.event import (
    ANSWER,
    DIRECTIONS,
    ERASE,
    FORWARD,
    KINDS,
    MICROSECONDS,
    OPEN,
    QUESTION_TYPES,
    UNDO,
    WRITTEN,
    BadEventError,
    Event,
    TermSet,
)
from recallq.events.mapping import load_mapping
from recallq.events.messages import (
    DEFAULT_SET,
    MAX_EVENT_BYTES,
    MAX_ID_BYTES,
    MAX_SET_BYTES,
    NATIVE_HEADER,
    Message,
    check_id_size,
)
from recallq.events.reasons import FieldError
from recallq.events.refusals import event_refusal
from recallq.events.sets import set_from_fields
from recallq.events.spelling import respell
from recallq.events.times import TimeParser, record_time, to_datetime, to_iso
from recallq.settings import Settings

if TYPE_CHECKING:
    from recallq.events.registry import Registry

_MESSAGE: Final = TypeAdapter(Message).validator
# The code for each name that a message may give. None is a field that is not given.
_KIND: Final = {None: ANSWER} | {name: code for code, name in enumerate(KINDS)}
_DIRECTION: Final = {None: FORWARD} | {name: code for code, name in enumerate(DIRECTIONS)}
_QUESTION: Final = {None: WRITTEN} | {name: code for code, name in enumerate(QUESTION_TYPES)}
_ISO_TIMES: Final = TimeParser()
_UUID: Final = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_ID_HASH: Final = blake2b(digest_size=8)  # Copying a hash is quicker than starting one.
_to_msgpack: Final = msgspec.msgpack.Encoder().encode
# Confluent's serializers put a value's frame either in this header or ahead of the value.
_VALUE_FRAME_HEADER: Final = "__value_schema_id"
_CLOCK_SKEW_SECONDS: Final = 60  # A producer's clock may be this far ahead of this machine's.


class Record(Protocol):
    """What is needed of aiokafka's ConsumerRecord. The timestamp is in epoch milliseconds."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...
    @property
    def timestamp(self) -> int | None: ...


class Decoder:
    """Decodes records in the format that the settings describe.

    Whatever the bytes, its methods raise only BadEventError, or OutageError while the schema
    registry is away. They can block on the network only if `does_io`.
    """

    def __init__(self, settings: Settings) -> None:
        """Raises RecallqError for a wrong mapping, time zone or registry address."""
        self._mapping = load_mapping(settings.mapping)
        self._is_mapped = settings.mapping is not None
        file = self._mapping.file
        self._times = TimeParser(file.timezone or settings.timezone, file.time_format)
        self._registry = _open_registry(settings)
        self.does_io = self._registry is not None

    def decode(self, record: Record) -> Event | None:
        """Return the record's event, or None if the mapping's filter skips it."""
        received = record_time(record.timestamp)
        if self._is_mapped and NATIVE_HEADER not in record.headers:
            try:
                event = self._decode_mapped(record, received)
            except FieldError as error:
                raise self._mapping.with_source(error) from None
        else:
            value = self._read_value(record, "event", MAX_EVENT_BYTES)
            if isinstance(value, bytes):
                event = event_from_json(value, received, self._times)
            else:
                event = event_from_fields(as_document(value), received, self._times)
        if received is None and event is not None:
            _refuse_if_future(event)
        return event

    def decode_set(self, record: Record) -> tuple[str, TermSet | None]:
        """Return the set's id and its definition, which is None when the set is deleted."""
        set_id = Envelope(record.key, record.headers, self._registry).set_id()
        if record.value is None:
            if not set_id:
                raise FieldError(reasons.MISSING_FIELD, "key", "must name the set to delete")
            return set_id, None
        value = self._read_value(record, "set", MAX_SET_BYTES)
        term_set = set_from_fields(as_document(value), key=set_id)
        return term_set.set_id, term_set

    def _decode_mapped(self, record: Record, received: int | None) -> Event | None:
        from_envelope = {}
        if self._mapping.envelope_paths:
            envelope = Envelope(record.key, record.headers, self._registry)
            from_envelope = {path: envelope.find(path) for path in self._mapping.envelope_paths}
            if self._mapping.skips_envelope(from_envelope):
                return None
        document = as_document(self._read_value(record, "event", MAX_EVENT_BYTES))
        document.update(from_envelope)
        fields = self._mapping.fields(document)
        if fields is None:
            return None
        return event_from_fields(fields, received, self._times)

    def _read_value(self, record: Record, what: str, limit: int) -> Any:
        """Return the record's value as JSON bytes, or decoded if it is Avro."""
        value = record.value
        if value is None:
            raise BadEventError(reasons.MALFORMED, "The record has no value")
        if len(value) > limit:
            raise reasons.too_large(what, len(value), limit)
        if self._registry is not None:
            frame = dict(record.headers).get(_VALUE_FRAME_HEADER) or b""
            return self._registry.read_value(frame + value)
        if value and value[0] == 0:  # A frame starts with a zero byte, and JSON never does.
            raise reasons.needs_registry("value")
        return value


def event_from_json(data: bytes, received: int | None, times: TimeParser = _ISO_TIMES) -> Event:
    """Return the event in native JSON, whose types must be exact. Raises BadEventError.

    `received`, in epoch microseconds, stands in for a missing time and caps a later one.
    """
    try:
        message = _MESSAGE.validate_json(data, strict=True)
    except ValidationError as error:
        raise event_refusal(error) from None
    return event_from_message(message, received, times)


def event_from_fields(
    fields: Document, received: int | None = None, times: TimeParser = _ISO_TIMES
) -> Event:
    """Like `event_from_json`, for native fields whose values may be spelled as in a spreadsheet."""
    try:
        message = _MESSAGE.validate_python(fields)
    except ValidationError:
        try:
            message = _MESSAGE.validate_python(respell(fields))
        except ValidationError as error:
            raise event_refusal(error) from None
    if fields.get("grade") is True:  # Pydantic takes it for grade 1, which is a wrong answer.
        raise FieldError(reasons.INVALID_FIELD, "grade", "should be 1 to 4, not true")
    return event_from_message(message, received, times)


def event_from_message(message: Document, received: int | None, times: TimeParser) -> Event:
    """Return the event of a valid Message, with its defaults filled in. Raises BadEventError."""
    kind = _KIND[message.get("type")]

    time_field = "answered_at" if kind == ANSWER else "at"
    given_time = message.get(time_field)
    if given_time is not None:
        at = times.parse(given_time, time_field)
    elif received is not None:
        at = received
    else:
        raise reasons.missing(time_field)

    user_id = message["user_id"]
    set_id = "" if kind == ERASE else message.get("set_id") or DEFAULT_SET
    term_id = message.get("term_id") or ""
    id_field = "target" if kind == UNDO else "event_id"
    event_id = message.get(id_field) or ""
    # If the ids fit the limit together, as they nearly always do, then each of them fits it.
    if len(f"{user_id}{set_id}{term_id}{event_id}".encode()) > MAX_ID_BYTES:
        for field in ("user_id", "set_id", "term_id", id_field):
            check_id_size(message.get(field) or "", field)

    direction = _DIRECTION[message.get("direction")]
    question_type = _QUESTION[message.get("question_type")]
    choices = message.get("choices") or 0
    score, grade = _score_and_grade(message) if kind == ANSWER else (0.0, 0)
    trials = message.get("trials") or 1
    given_exam = message.get("exam_at")
    exam_at = 0 if given_exam is None else times.parse(given_exam, "exam_at")
    given_source = message.get("event_source")
    source = _source_to_keep(given_source, kind, event_id) if given_source else ""

    if not event_id:
        # The default id is a hash of the event. Ids are stored, so these values and their order
        # must never change. The time is not yet capped, so a later copy gets the same id.
        meaning = (
            kind, user_id, set_id, term_id, "", at,
            direction, question_type, choices, score, grade, trials, exam_at,
        )  # fmt: skip
        digest = _ID_HASH.copy()
        digest.update(_to_msgpack(meaning))
        event_id = digest.hexdigest()
    if received is not None and at > received:
        at = received

    # Calling the class would first gather the keywords in a dict, which takes a microsecond.
    return Event.__new__(
        Event,
        kind=kind,
        user_id=user_id,
        set_id=set_id,
        term_id=term_id,
        event_id=event_id,
        at=at,
        direction=direction,
        question_type=question_type,
        choices=choices,
        score=score,
        grade=grade,
        trials=trials,
        exam_at=exam_at,
        source=source,
    )


def _score_and_grade(answer: Document) -> tuple[float, int]:
    """The first given of score, correct and grade decides. A grade that contradicts it is lost."""
    score = answer.get("score")
    correct = answer.get("correct")
    grade = answer.get("grade")
    if score is not None:
        score = abs(score)  # A score of -0.0 would give another default id than 0.0.
    elif correct is not None:
        score = 1.0 if correct else 0.0
    elif grade is not None:
        score = 1.0 if grade > 1 else 0.0
    else:
        problem = "an answer needs correct, grade or score"
        raise FieldError(reasons.MISSING_FIELD, "correct", problem)
    if grade is None or (grade > 1) != (score >= 0.5):
        return score, 0
    return score, grade


def _source_to_keep(source: str, kind: int, given_id: str) -> str:
    """A source takes room in Redis, so it is kept only where it tells two events apart.

    A default id and a UUID are unique by themselves, and the id of an open or an erase is never
    compared with another.
    """
    if not given_id or kind in (OPEN, ERASE) or _UUID.fullmatch(given_id):
        return ""
    data = source.encode()
    if len(data) > MAX_ID_BYTES:  # CloudEvents sets no limit on a source.
        return blake2b(data, digest_size=16).hexdigest()
    return source


def _refuse_if_future(event: Event) -> None:
    """With no timestamp, only the clock could cap the time, and a replay would get another."""
    latest = (time.time() + _CLOCK_SKEW_SECONDS) * MICROSECONDS
    if event.at <= latest:
        return
    field = "answered_at" if event.kind == ANSWER else "at"
    given = to_iso(to_datetime(event.at))
    problem = f"{given} is in the future, and the record has no usable timestamp to cap it at"
    raise FieldError(reasons.INVALID_TIME, field, problem)


def _open_registry(settings: Settings) -> "Registry | None":
    if settings.schema_registry is None:
        return None
    try:
        from recallq.events.registry import Registry
    except ImportError:
        raise RecallqError("A schema registry needs: pip install 'recallq[registry]'") from None
    url = settings.schema_registry.get_secret_value()
    return Registry(url, settings.schema_registry_ca_file)
