"""Reads what Redis holds for recallq alone, from schemas/redis-layout.md. Format 2.

No other part of the fault suite knows the stored format, so a new format changes only this file.
"""

import io
import struct
import uuid
from typing import NamedTuple

import msgpack

_FOOTER_BYTES = 17
_OUTLINE_TRAILER = struct.Struct("<HI")  # the outline's length and its checksum
_EXTRAS = [struct.Struct(""), struct.Struct("<BB"), struct.Struct("<HHHd")]
_UUID_FORM, _HEX_FORM = 0, 1


class StoredEvent(NamedTuple):
    microseconds: int
    event_id: str
    term_id: str
    direction: str
    score: float
    is_plain_answer: bool  # written, in one trial, with no grade and no choices


def stored_events(redis, namespace, user, set_id):
    """Every record of a deck's log, in order of arrival."""
    deck = redis.get(f"{namespace}:{{{user}}}:deck:{set_id}")
    if deck is None:
        return []
    (log_start,) = struct.unpack_from("<I", deck)
    terms = _term_ids(deck, log_start)
    log_length = len(deck.rstrip(b"\0")) - _FOOTER_BYTES - log_start
    log = io.BytesIO(deck[log_start : log_start + log_length])
    events = []
    while log.tell() < log_length:
        events.append(_read_record(log, terms))
    return events


def stored_terms(redis, namespace, set_id):
    """The terms of a set, or None if it is not defined."""
    record = redis.get(f"{namespace}:set:{set_id}")
    if record is None:
        return None
    definition = msgpack.unpackb(record)[1]
    return definition and definition[1]


def refresh_times(redis, namespace):
    """When each deck is next refreshed, in epoch seconds, by user and set."""
    times = {}
    for key in redis.scan_iter(f"{namespace}:schedule:*", 5000):
        for entry, milliseconds in redis.zrange(key, 0, -1, withscores=True):
            user, set_id, *_ = msgpack.unpackb(entry)
            seconds = milliseconds / 1000
            times[user, set_id] = min(seconds, times.get((user, set_id), seconds))
    return times


def _term_ids(deck, log_start):
    outline_end = log_start - _OUTLINE_TRAILER.size
    length, _ = _OUTLINE_TRAILER.unpack_from(deck, outline_end)
    places, *_ = msgpack.unpackb(deck[outline_end - length : outline_end])
    _, _, _, start, end, _ = places
    return list(msgpack.Unpacker(io.BytesIO(deck[start:end])))


def _read_record(log, terms):
    stamp, row = struct.unpack("<QB", log.read(9))
    event_id = _read_id(log, form=_bits(stamp, 0, 1))
    extras_format = _EXTRAS[_bits(stamp, 2, 3)]
    extras = extras_format.unpack(log.read(extras_format.size))
    defaults = (0, 0, 1, _bits(stamp, 4, 4))
    row_high, choices, trials, score = extras + defaults[len(extras) :]
    question_type, grade_or_kind = _bits(stamp, 6, 7), _bits(stamp, 8, 10)
    return StoredEvent(
        microseconds=_bits(stamp, 11, 63),
        event_id=event_id,
        term_id=terms[256 * row_high + row],
        direction="reverse" if _bits(stamp, 5, 5) else "forward",
        score=score,
        is_plain_answer=(question_type, grade_or_kind, choices, trials) == (0, 0, 0, 1),
    )


def _read_id(log, form):
    if form == _UUID_FORM:
        return str(uuid.UUID(bytes=log.read(16)))
    packed = log.read(log.read(1)[0] + 1)
    return packed.hex() if form == _HEX_FORM else packed.decode()


def _bits(number, first, last):
    return (number >> first) % 2 ** (last - first + 1)
