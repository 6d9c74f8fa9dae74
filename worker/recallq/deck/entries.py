"""The bytes of a deck's log. schemas/redis-layout.md gives the format.

Every entry starts with its size and its kind, and ends with tagged fields. So a later version can
add kinds and fields, and `read_entries` passes over those that it does not know.
"""

from collections.abc import Sequence
from struct import Struct
from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from recallq.compiled import compiled
from recallq.events.event import MICROSECONDS, OPEN, Event
from recallq.models.protocol import ANSWER_DTYPE, Answers, Ints

# The kinds up to OPEN are those of events. A term's entry gives the next row its term id.
_LAST_EVENT_KIND: Final = OPEN
_TERM: Final = 255

_TERM_HEAD: Final = Struct("<HB")  # size, kind
_EVENT_HEAD: Final = Struct("<HBBqI")  # size, kind, flags, time, row
_KIND_AT, _FLAGS_AT, _TIME_AT, _ROW_AT, _ID_AT = 2, 3, 4, 12, 16

# The flags. The two lowest bits give the form in which the id is kept.
_UUID, _HEX, _TEXT = range(3)
_ID_FORM, _REVERSE, _RIGHT, _OUT_OF_ORDER = 3, 4, 8, 16
_UUID_BYTES: Final = 16

# The tags of the fields, which are left out while they have their defaults. Only ever append.
_QUESTION_TYPE, _CHOICES, _GRADE, _TRIALS, _SCORE, _EXAM_AT, _SOURCE = range(7)
_FLOAT: Final = Struct("<d")

# What a model reads of an answer, and then what only the log needs.
_ENTRY_DTYPE: Final = np.dtype(
    [
        *((name, ANSWER_DTYPE[name]) for name in ANSWER_DTYPE.names or ()),
        ("microseconds", "i8"),  # `at`, exactly
        ("exam_at", "i8"),
        ("out_of_order", "?"),  # whether it may not simply follow the entries before it
        ("id_form", "u1"),
        ("start", "u4"),
        ("id_start", "u4"),
        ("id_end", "u4"),
        ("source_start", "u4"),
        ("source_end", "u4"),
    ],
    align=True,
)

Hashes = NDArray[np.uint32]


class Entries(msgspec.Struct, frozen=True, gc=False):
    """Events of a log as arrays, with one element for each."""

    data: bytes  # that they were read from
    table: Answers
    rows: Ints
    id_hashes: Hashes  # equal for events that have one term and id, and seldom for others

    def at(self, positions: Ints) -> "Entries":
        table = self.table.take(positions)
        return Entries(self.data, table, self.rows[positions], self.id_hashes[positions])


def encode_term(term_id: str) -> bytes:
    name = term_id.encode()
    return _TERM_HEAD.pack(_TERM_HEAD.size + len(name), _TERM) + name


def encode_event(event: Event, row: int, out_of_order: bool = False) -> bytes:
    flags, packed_id = _pack_id(event.event_id)
    if event.direction:
        flags |= _REVERSE
    if event.score == 1:
        flags |= _RIGHT
    if out_of_order:
        flags |= _OUT_OF_ORDER
    body = packed_id + _encode_fields(event)
    size = _EVENT_HEAD.size + len(body)
    return _EVENT_HEAD.pack(size, event.kind, flags, event.at, row) + body


def read_entries(data: bytes) -> Entries:
    """The events in whole entries that lie end to end. The bytes are trusted to be sound."""
    table, rows, id_hashes = _read_events(data)
    return Entries(data, table, rows, id_hashes)


def read_terms(data: bytes) -> list[str]:
    """The term id of each row."""
    return [data[start:end].decode() for start, end in _find_terms(data).tolist()]


def copy_entries(entries: Entries, terms: Sequence[str]) -> bytes:
    """A log of only these entries, and the terms that they name. `terms` has each row's."""
    has_term = entries.table["kind"] != OPEN
    rows = np.zeros(len(has_term), np.int64)
    old_rows, rows[has_term] = np.unique(entries.rows[has_term], return_inverse=True)
    term_entries = b"".join([encode_term(terms[row]) for row in old_rows.tolist()])
    return term_entries + _copy_events(entries.data, entries.table, rows).tobytes()


def decode_ids(entries: Entries) -> list[str]:
    table, data = entries.table, entries.data
    forms, starts, ends = (table[name].tolist() for name in ("id_form", "id_start", "id_end"))
    places = zip(forms, starts, ends, strict=True)
    return [_unpack_id(form, data[start:end]) for form, start, end in places]


def decode_events(entries: Entries, user_id: str, set_id: str, terms: Sequence[str]) -> list[Event]:
    """`terms` has the term id of each row."""
    data = entries.data
    names = _ENTRY_DTYPE.names or ()
    events = []
    for values, row in zip(entries.table.tolist(), entries.rows.tolist(), strict=True):
        entry = dict(zip(names, values, strict=True))
        event = Event(
            kind=entry["kind"],
            user_id=user_id,
            set_id=set_id,
            term_id="" if entry["kind"] == OPEN else terms[row],
            event_id=_unpack_id(entry["id_form"], data[entry["id_start"] : entry["id_end"]]),
            at=entry["microseconds"],
            direction=entry["direction"],
            question_type=entry["question_type"],
            choices=entry["choices"],
            score=entry["score"],
            grade=entry["grade"],
            trials=entry["trials"],
            exam_at=entry["exam_at"],
            source=data[entry["source_start"] : entry["source_end"]].decode(),
        )
        events.append(event)
    return events


def _encode_fields(event: Event) -> bytes:
    fields = b""
    if event.question_type:
        fields += _number_field(_QUESTION_TYPE, event.question_type)
    if event.choices:
        fields += _number_field(_CHOICES, event.choices)
    if event.grade:
        fields += _number_field(_GRADE, event.grade)
    if event.trials != 1:
        fields += _number_field(_TRIALS, event.trials)
    if 0 < event.score < 1:
        fields += bytes([_SCORE]) + _sized(_FLOAT.pack(event.score))
    if event.exam_at:
        fields += _number_field(_EXAM_AT, event.exam_at)
    if event.source:
        fields += bytes([_SOURCE]) + _sized(event.source.encode())
    return fields


def _number_field(tag: int, number: int) -> bytes:
    size = max((number.bit_length() + 7) // 8, 1)
    return bytes([tag]) + _sized(number.to_bytes(size, "little"))


def _sized(value: bytes) -> bytes:
    """From 1 to 256 bytes, after one that gives their number less one."""
    return bytes([len(value) - 1]) + value


def _pack_id(text: str) -> tuple[int, bytes]:
    """The id's form, and its bytes. Lower-case UUIDs and hex, the usual ids, take half the room."""
    digits = text.replace("-", "")
    try:
        packed = bytes.fromhex(digits)
    except ValueError:
        return _TEXT, _sized(text.encode())
    if packed.hex() == digits:
        if len(packed) == _UUID_BYTES and len(text) == 36 and text[8:24:5] == "----":
            return _UUID, packed
        if digits == text:
            return _HEX, _sized(packed)
    return _TEXT, _sized(text.encode())


def _unpack_id(form: int, packed: bytes) -> str:
    if form == _TEXT:
        return packed.decode()
    digits = packed.hex()
    if form == _HEX:
        return digits
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


@compiled
def _read_events(data: bytes) -> tuple[Answers, Ints, Hashes]:
    starts = _find_entries(data, 0, _LAST_EVENT_KIND)
    table = np.zeros(len(starts), _ENTRY_DTYPE)
    rows = np.empty(len(starts), np.int64)
    id_hashes = np.empty(len(starts), np.uint32)
    for position, start in enumerate(starts):
        entry = table[position]
        id_end = _read_head(data, start, entry)
        _read_fields(data, id_end, start + _number(data, start, 2), entry)
        rows[position] = _number(data, start + _ROW_AT, 4)
        id_hashes[position] = _hash(data, start + _ROW_AT, id_end)
    return table, rows, id_hashes


@compiled
def _read_head(data: bytes, start: int, entry: np.void) -> int:
    """Returns where the id ends."""
    flags = data[start + _FLAGS_AT]
    entry["start"] = start
    entry["kind"] = data[start + _KIND_AT]
    entry["microseconds"] = _number(data, start + _TIME_AT, 8)
    entry["at"] = entry["microseconds"] / MICROSECONDS
    entry["direction"] = 1 if flags & _REVERSE else 0
    entry["score"] = 1.0 if flags & _RIGHT else 0.0
    entry["trials"] = 1
    entry["out_of_order"] = flags & _OUT_OF_ORDER != 0
    entry["id_form"] = flags & _ID_FORM
    id_start, id_size = start + _ID_AT, _UUID_BYTES
    if entry["id_form"] != _UUID:
        id_start, id_size = id_start + 1, data[id_start] + 1
    entry["id_start"] = id_start
    entry["id_end"] = id_start + id_size
    return id_start + id_size


@compiled
def _read_fields(data: bytes, first: int, end: int, entry: np.void) -> None:
    field = first
    while field < end:
        tag = data[field]
        size = data[field + 1] + 1
        value = field + 2
        if tag == _QUESTION_TYPE:
            entry["question_type"] = _number(data, value, size)
        elif tag == _CHOICES:
            entry["choices"] = _number(data, value, size)
        elif tag == _GRADE:
            entry["grade"] = _number(data, value, size)
        elif tag == _TRIALS:
            entry["trials"] = _number(data, value, size)
        elif tag == _SCORE:
            entry["score"] = np.int64(_number(data, value, size)).view(np.float64)
        elif tag == _EXAM_AT:
            entry["exam_at"] = _number(data, value, size)
        elif tag == _SOURCE:
            entry["source_start"] = value
            entry["source_end"] = value + size
        field = value + size


@compiled
def _copy_events(data: bytes, table: Answers, rows: Ints) -> NDArray[np.uint8]:
    """These entries end to end, each with a new row."""
    copied = np.empty(len(data), np.uint8)
    end = 0
    for position, entry in enumerate(table):
        start: Any = np.int64(entry["start"])
        size = _number(data, start, 2)
        for place in range(size):
            copied[end + place] = data[start + place]
        for place in range(4):
            copied[end + _ROW_AT + place] = rows[position] >> 8 * place & 0xFF
        end += size
    return copied[:end]


@compiled
def _find_terms(data: bytes) -> Ints:
    """Where each term's id starts and ends."""
    starts = _find_entries(data, _TERM, _TERM)
    spans = np.empty((len(starts), 2), np.int64)
    for row, start in enumerate(starts):
        spans[row, 0] = start + _KIND_AT + 1
        spans[row, 1] = start + _number(data, start, 2)
    return spans


@compiled
def _find_entries(data: bytes, first_kind: int, last_kind: int) -> list[int]:
    """Where each entry of these kinds starts."""
    starts = []
    start = 0
    while start < len(data):
        if first_kind <= data[start + _KIND_AT] <= last_kind:
            starts.append(start)
        start += _number(data, start, 2)
    return starts


@compiled
def _number(data: bytes, start: int, size: int) -> int:
    """Little-endian."""
    number = 0
    for place in range(size):
        number |= int(data[start + place]) << 8 * place
    return number


@compiled
def _hash(data: bytes, start: int, end: int) -> int:
    """FNV-1a, in 32 bits."""
    value = 0x811C9DC5
    for place in range(start, end):
        value = (value ^ int(data[place])) * 0x01000193 & 0xFFFFFFFF
    return value
