"""An answer, a view or an undo as bytes. schemas/redis-layout.md gives the format.

Records make up most of what Redis holds, so the usual one takes 9 bytes beside its id.
"""

from collections.abc import Iterator, Sequence
from operator import add
from struct import Struct
from typing import NamedTuple

import numpy as np

from recallq.events.event import ANSWER, Event
from recallq.models.protocol import Answers, Ints

_UUID, _HEX, _TEXT = range(3)  # how the id is kept
# With _SOURCE_AND_EXTRAS, the id is followed by one of the other codes, a source and the extras.
_NO_EXTRAS, _SMALL_EXTRAS, _ALL_EXTRAS, _SOURCE_AND_EXTRAS = range(4)
_EXTRAS = Struct(""), Struct("<BB"), Struct("<HHHd")  # row // 256, choices, trials, score
_STAMP_SIZE, _UUID_SIZE = 8, 16
_TIME_SHIFT = 11
_GRADES = 4  # an answer's grade, and above these the other kinds, share three bits

_peek = Struct("<QBB").unpack_from  # the stamp, the row's low byte, and the id's first
_BYTE = [bytes([value]) for value in range(256)]


class Record(NamedTuple):
    row: int
    at: int
    data: bytes

    @property
    def name(self) -> bytes:
        """The same for all records with this row and id, of any source, and a part of each."""
        stamp, _, length = _peek(self.data)
        return self.data[_STAMP_SIZE : _id_end(stamp, length)]


def encode_records(
    rows: Ints, ids: Sequence[str], times: Sequence[int], answers: Answers, sources: Sequence[str]
) -> tuple[list[bytes], list[bytes]]:
    """The data and the name of each event's record."""
    packed = list(map(_pack_id, ids))
    names = [_BYTE[low] + id_ for low, (_, id_) in zip((rows & 255).tolist(), packed, strict=True)]

    score, kind = answers["score"], answers["kind"]
    wide = rows >> 8 | answers["choices"]
    extras = (wide > 0) * _SMALL_EXTRAS
    extras[(wide > 255) | (answers["trials"] != 1) | (score != np.floor(score))] = _ALL_EXTRAS
    stamps = np.array(times, np.int64) << 3 | np.where(kind, _GRADES + kind, answers["grade"])
    stamps = stamps << 4 | answers["question_type"] << 2 | answers["direction"] << 1 | (score == 1)
    stamps = stamps << 4 | extras << 2 | np.array([form for form, _ in packed], int)
    data = list(map(add, stamps.astype("<i8").view(f"V{_STAMP_SIZE}").tolist(), names))

    if len(some := np.flatnonzero(extras)):
        columns = some, extras[some], rows[some] >> 8
        columns += tuple(answers[name][some] for name in ("choices", "trials", "score"))
        for place, size, *values in zip(*(column.tolist() for column in columns), strict=True):
            data[place] += _EXTRAS[size].pack(*values[: 2 * size])
    if any(sources):
        data = list(map(_with_source, data, names, sources))
    return data, names


def split_records(log: bytes) -> Iterator[Record]:
    """From records that lie end to end."""
    start, new = 0, tuple.__new__
    while start < len(log):
        stamp, row, length = _peek(log, start)
        end = start + _STAMP_SIZE + 1 + (length + 2 if stamp & 3 else _UUID_SIZE)
        if code := stamp >> 2 & 3:
            if code == _SOURCE_AND_EXTRAS:
                code, _, end = _read_source(log, end)
            if code != _NO_EXTRAS:
                row |= _EXTRAS[code].unpack_from(log, end)[0] << 8
                end += _EXTRAS[code].size
        yield new(Record, (row, stamp >> _TIME_SHIFT, log[start:end]))
        start = end


def to_event(user_id: str, set_id: str, terms: Sequence[str], record: Record) -> Event:
    row, at, data = record
    stamp, _, length = _peek(data)
    id_end = _id_end(stamp, length)
    code, source, extras_start = stamp >> 2 & 3, b"", id_end
    if code == _SOURCE_AND_EXTRAS:
        code, source, extras_start = _read_source(data, id_end)
    given = _EXTRAS[code].unpack_from(data, extras_start)
    _, choices, trials, score = given + (0, 0, 1, float(stamp >> 4 & 1))[len(given) :]
    grade = stamp >> 8 & 7
    kind, grade = (ANSWER, grade) if grade <= _GRADES else (grade - _GRADES, 0)
    event_id = _unpack_id(stamp & 3, data[_STAMP_SIZE + 1 : id_end])
    question = stamp >> 5 & 1, stamp >> 6 & 3, choices
    content = *question, score, grade, trials
    return Event(kind, user_id, set_id, terms[row], event_id, at, *content, 0, source.decode())


def _id_end(stamp: int, length: int) -> int:
    """Where a record's id ends. `length` is the id's first byte."""
    return _STAMP_SIZE + 1 + (length + 2 if stamp & 3 else _UUID_SIZE)


def _with_source(data: bytes, name: bytes, source: str) -> bytes:
    """The record, with its source, if it has one, put in after its id. The limit is 256 bytes."""
    if not source:
        return data
    id_end, text = _STAMP_SIZE + len(name), source.encode()
    first_byte = _BYTE[data[0] | _SOURCE_AND_EXTRAS << 2]
    inserted = _BYTE[data[0] >> 2 & 3] + _BYTE[len(text) - 1] + text
    return first_byte + data[1:id_end] + inserted + data[id_end:]


def _read_source(data: bytes, start: int) -> tuple[int, bytes, int]:
    """What `_with_source` put in at `start`: the extras' code, the source, and where it ends."""
    code, length = data[start], data[start + 1] + 1
    end = start + 2 + length
    return code, data[start + 2 : end], end


def _pack_id(text: str) -> tuple[int, bytes]:
    """Lower-case UUIDs and hex, the usual ids, take half the room as bytes."""
    digits = text.replace("-", "")
    try:
        packed = bytes.fromhex(digits)
    except ValueError:
        packed = b""
    if packed and packed.hex() == digits:
        if len(packed) == _UUID_SIZE and len(text) == 36 and text[8:24:5] == "----":
            return _UUID, packed
        if digits == text:
            return _HEX, _BYTE[len(packed) - 1] + packed
    packed = text.encode()
    return _TEXT, _BYTE[len(packed) - 1] + packed


def _unpack_id(form: int, packed: bytes) -> str:
    if form == _UUID:
        digits = packed.hex()
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
    return packed[1:].hex() if form == _HEX else packed[1:].decode()
