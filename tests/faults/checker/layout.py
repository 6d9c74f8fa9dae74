"""Reads what Redis holds for recallq alone, from schemas/redis-layout.md. Format 3.

No other part of the fault suite knows the stored format, so a new format changes only this file.
"""

import io
import struct
import uuid
from typing import NamedTuple

import msgpack

_HEADER = b"\0\0\0\0\3"
_TRAILER_END = struct.Struct("<HIB")  # the booking's size, a checksum, and the byte 1
_EVENT_HEAD = struct.Struct("<BqI")  # flags, time and row
_ANSWER, _TERM = 0, 255
_UUID_FORM, _HEX_FORM = 0, 1


class StoredEvent(NamedTuple):
    microseconds: int
    event_id: str
    term_id: str
    direction: str
    score: float
    is_plain_answer: bool  # written, in one trial, with no grade and no choices


def stored_events(redis, namespace, user, set_id):
    """Every event of a deck's log, in order of arrival."""
    deck = redis.get(f"{namespace}:{{{user}}}:deck:{set_id}")
    if deck is None:
        return []
    assert deck.startswith(_HEADER)
    deck = deck.rstrip(b"\0")
    booking_size, _, _ = _TRAILER_END.unpack(deck[-_TRAILER_END.size :])
    log = io.BytesIO(deck[len(_HEADER) : -_TRAILER_END.size - booking_size])
    terms, events = [], []
    while head := log.read(3):
        size, kind = struct.unpack("<HB", head)
        body = log.read(size - 3)
        if kind == _TERM:
            terms.append(body.decode())
        else:
            events.append(_read_event(kind, io.BytesIO(body), terms))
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


def _read_event(kind, body, terms):
    flags, microseconds, row = _EVENT_HEAD.unpack(body.read(_EVENT_HEAD.size))
    return StoredEvent(
        microseconds=microseconds,
        event_id=_read_id(body, form=_bits(flags, 0, 1)),
        term_id=terms[row],
        direction="reverse" if _bits(flags, 2, 2) else "forward",
        score=_bits(flags, 3, 3),
        is_plain_answer=kind == _ANSWER and not body.read(),
    )


def _read_id(log, form):
    if form == _UUID_FORM:
        return str(uuid.UUID(bytes=log.read(16)))
    packed = log.read(log.read(1)[0] + 1)
    return packed.hex() if form == _HEX_FORM else packed.decode()


def _bits(number, first, last):
    return (number >> first) % 2 ** (last - first + 1)
