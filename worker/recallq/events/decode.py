"""Kafka records to events."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, Protocol
from uuid import UUID

from recallq.errors import RecallqError
from recallq.events import reasons
from recallq.events.event import ANSWER, MICROSECONDS, BadEventError, Event, TermSet
from recallq.events.mapping import HEADER, KEY, Document, load_mapping
from recallq.events.messages import MAX_EVENT_BYTES, MAX_ID_BYTES, MAX_SET_BYTES
from recallq.events.native import (
    NATIVE_HEADER,
    event_from_fields,
    event_from_json,
    parse_object,
    set_from_fields,
)
from recallq.events.paths import find
from recallq.events.reasons import FieldError, brief
from recallq.events.times import TimeParser, record_time, to_datetime, to_iso
from recallq.settings import Settings

if TYPE_CHECKING:
    from recallq.events.registry import Registry

# Confluent's serializers put a frame either in these headers or ahead of the key or value.
_KEY_FRAME_HEADER: Final = "__key_schema_id"
_VALUE_FRAME_HEADER: Final = "__value_schema_id"
_CLOCK_SKEW_SECONDS: Final = 60  # how far a producer's clock may be ahead of this machine's


class Record(Protocol):
    """What is needed of aiokafka's ConsumerRecord."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...
    @property
    def timestamp(self) -> int | None: ...  # epoch milliseconds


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
        self._registry = _registry(settings)
        self.does_io = settings.schema_registry is not None

    def decode(self, record: Record) -> Event | None:
        """The record's event, or None if the mapping's filter skips it."""
        received = record_time(record.timestamp)
        event = self._decode(record, received)
        if received is None and event is not None:
            _refuse_if_future(event)
        return event

    def _decode(self, record: Record, received: int | None) -> Event | None:
        if self._is_mapped and NATIVE_HEADER not in record.headers:
            try:
                return self._decode_mapped(record, received)
            except FieldError as error:
                raise self._mapping.with_source(error) from None
        value = self._value(record, "event", MAX_EVENT_BYTES)
        if isinstance(value, bytes):
            return event_from_json(value, received, self._times)
        return event_from_fields(_document(value), received, self._times)

    def decode_set(self, record: Record) -> tuple[str, TermSet | None]:
        """The set's id and its definition, which is None when the set is deleted."""
        key = _set_id(self._key(record))
        if record.value is not None:
            term_set = set_from_fields(_document(self._value(record, "set", MAX_SET_BYTES)), key)
            return term_set.set_id, term_set
        if not key:
            raise FieldError(reasons.MISSING_FIELD, "key", "must name the set to delete")
        return key, None

    def _decode_mapped(self, record: Record, received: int | None) -> Event | None:
        mapping = self._mapping
        envelope = {path: self._from_envelope(record, path) for path in mapping.envelope_paths}
        if envelope and mapping.skips_envelope(envelope):
            return None
        document = _document(self._value(record, "event", MAX_EVENT_BYTES))
        document.update(envelope)
        fields = mapping.fields(document)
        return None if fields is None else event_from_fields(fields, received, self._times)

    def _value(self, record: Record, what: str, limit: int) -> Any:
        """JSON bytes, or a decoded Avro value."""
        value = record.value
        if value is None:
            raise BadEventError(reasons.MALFORMED, "The record has no value")
        if len(value) > limit:
            raise reasons.too_large(what, len(value), limit)
        if self._registry:
            return self._registry.read_value(_header(record, _VALUE_FRAME_HEADER) + value)
        if value and not value[0]:
            raise _needs_registry("value")
        return value

    def _key(self, record: Record) -> Any:
        """The bytes of a plain key, the decoded value of a framed one, or None if it is empty."""
        if not record.key:
            return None
        if len(record.key) > MAX_EVENT_BYTES:
            raise reasons.too_large("key", len(record.key), MAX_EVENT_BYTES)
        frame = _header(record, _KEY_FRAME_HEADER)
        if self._registry is None:
            if frame or not record.key[0]:
                raise _needs_registry("key")
            return record.key
        try:
            return self._registry.read_key(frame + record.key)
        except BadEventError as error:
            raise FieldError(error.reason, "key", str(error)) from None

    def _from_envelope(self, record: Record, path: str) -> Any:
        if path.startswith(HEADER):
            return _text(dict(record.headers).get(path.removeprefix(HEADER)), path)
        if (key := self._key(record)) is None:
            return None
        if path == KEY:
            return _text(key, path) if isinstance(key, bytes) else key
        return find(_document(key), path.removeprefix(f"{KEY}."))


def _refuse_if_future(event: Event) -> None:
    """For a record with no timestamp. Capping at the clock would give another time in a replay."""
    if event.at <= (time.time() + _CLOCK_SKEW_SECONDS) * MICROSECONDS:
        return
    field = "answered_at" if event.kind == ANSWER else "at"
    given = to_iso(to_datetime(event.at))
    problem = f"{given} is in the future, and the record has no usable timestamp to cap it at"
    raise FieldError(reasons.INVALID_TIME, field, problem)


def _registry(settings: Settings) -> "Registry | None":
    if settings.schema_registry is None:
        return None
    try:
        from recallq.events.registry import Registry
    except ImportError:
        raise RecallqError("A schema registry needs: pip install 'recallq[registry]'") from None
    url = settings.schema_registry.get_secret_value()
    return Registry(url, settings.schema_registry_ca_file)


def _needs_registry(part: str) -> BadEventError:
    problem = f"The {part} seems to have a schema registry's frame: set RECALLQ_SCHEMA_REGISTRY"
    return BadEventError(reasons.UNKNOWN_SCHEMA, problem)


def _header(record: Record, name: str) -> bytes:
    return dict(record.headers).get(name) or b""


def _set_id(key: Any) -> str | None:
    """The set that a plain or a decoded key names. Raises BadEventError if it is no id."""
    if isinstance(key, dict) and "set_id" in key:
        key = key["set_id"]
    elif isinstance(key, dict) and len(key) == 1:
        (key,) = key.values()
    if key is None:
        return None
    if type(key) not in (bytes, str, int, UUID):
        problem = f"should be an id, or a record with a set_id or with one field; got {brief(key)}"
        raise FieldError(reasons.INVALID_FIELD, "key", problem)
    data = key if isinstance(key, bytes) else str(key).encode()
    if len(data) > MAX_ID_BYTES:
        raise reasons.too_large("key", len(data), MAX_ID_BYTES)
    return _text(data, "key")


def _document(value: Any) -> Document:
    if isinstance(value, bytes):
        return parse_object(value)
    if not isinstance(value, dict):
        raise BadEventError(reasons.MALFORMED, "Not an Avro record or a JSON object")
    return value


def _text(data: bytes | None, field: str) -> str | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        raise FieldError(reasons.INVALID_FIELD, field, "is not UTF-8") from None
