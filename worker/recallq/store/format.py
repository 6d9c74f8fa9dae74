"""Learners and decks as Redis holds them. schemas/redis-layout.md is the contract.

A deck is one string: a header, its log, a trailer, and zeros as room to grow. So it is read in one
piece, and an answer overwrites only the trailer and what follows it.
"""

import math
import struct
from typing import Final
from zlib import crc32

import msgspec

from recallq.deck.erasure import Erasures
from recallq.deck.values import Deck, Learner

HEADER: Final = b"\0\0\0\0\3"  # no deck of format 2 starts with four zeros
_TRAILER_END: Final = struct.Struct("<HIB")  # the booking's size, a checksum, and the byte 1
_STRING_OVERHEAD: Final = 10  # bytes that Redis adds to a string, at most

pack = msgspec.msgpack.Encoder().encode


class Booked(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What a stored deck says of its place in the schedule."""

    shards: tuple[int, ...] = ()  # whose indexes list it; the last one refreshes it
    ticket: bytes = b""  # makes its booking with that shard unique


class Extent(msgspec.Struct, frozen=True, gc=False):
    """How much of a log a string in Redis holds, and how long that string is."""

    log_size: int
    log_checksum: int
    length: int


class DecodedDeck(msgspec.Struct, frozen=True, gc=False):
    log: bytes = b""
    booked: Booked = Booked()
    extent: Extent | None = None  # None if the deck must be written whole


class StoredDeck(msgspec.Struct, frozen=True, gc=False):
    """A deck, and how Redis holds it."""

    deck: Deck
    size: int  # the deck's, which the cache asks for often
    booked: Booked
    extent: Extent | None
    refresh_at: float = 0.0  # when its booking falls due; 0 unless this replica made and owns that


class StoredLearner(msgspec.Struct, gc=False):
    learner: Learner
    value: bytes  # of their key, empty if there is none: a write checks that Redis still has it
    decks: dict[str, StoredDeck]  # some of their decks, by set id


class _LearnerValue(msgspec.Struct, gc=False, array_like=True):
    version: bytes
    erased_until: int
    profile: bytes
    erasures: Erasures | None = None


_decode_learner_value = msgspec.msgpack.Decoder(_LearnerValue).decode
_decode_booked = msgspec.msgpack.Decoder(Booked).decode


def encode_learner(learner: Learner, version: bytes) -> bytes:
    return pack(_LearnerValue(version, learner.erased_until, learner.profile, learner.erasures))


def decode_learner(user_id: str, value: bytes) -> Learner:
    """A value that something else wrote counts as none, since the decks are whole without it."""
    try:
        stored = _decode_learner_value(value)
    except ValueError:
        return Learner(user_id)
    erasures = stored.erasures
    if erasures is None and stored.erased_until:
        erasures = Erasures(dated_until=stored.erased_until)
    numbers = struct.unpack_from(f"<{len(stored.profile) // 8}d", stored.profile)
    profile = stored.profile if all(map(math.isfinite, numbers)) else b""
    return Learner(user_id, profile, erasures, stored.erased_until)


def encode_deck(new: bytes, booked: Booked, stored: Extent | None) -> tuple[int, bytes, Extent]:
    """Where to write in the deck's string, what to write, and what the string then holds.

    `new` is the part of the log after what is `stored`. If nothing is, it gives the whole string.
    """
    if stored:
        offset = len(HEADER) + stored.log_size
        log_size = stored.log_size + len(new)
        log_checksum = crc32(new, stored.log_checksum)
    else:
        offset = 0
        log_size = len(new)
        log_checksum = crc32(new)
        new = HEADER + new
    booking = pack(booked)
    data = new + booking + _TRAILER_END.pack(len(booking), crc32(booking, log_checksum), 1)

    length = stored.length if stored else 0
    if offset + len(data) > length:
        length = _roomy_length(offset + len(data))
        data = data.ljust(length - offset, b"\0")
    return offset, data, Extent(log_size, log_checksum, length)


def decode_deck(data: bytes) -> DecodedDeck:
    """A deck that starts with HEADER. Raises ValueError or struct.error if it is damaged."""
    booking_end = data.rindex(1) + 1 - _TRAILER_END.size
    booking_size, checksum, _ = _TRAILER_END.unpack_from(data, booking_end)
    log = data[len(HEADER) : booking_end - booking_size]
    booking = data[booking_end - booking_size : booking_end]
    log_checksum = crc32(log)
    if crc32(booking, log_checksum) != checksum:
        raise ValueError("its checksum is wrong")
    return DecodedDeck(log, _decode_booked(booking), Extent(len(log), log_checksum, len(data)))


def _roomy_length(size: int) -> int:
    """As long as a string can be for the same memory: jemalloc has four sizes per doubling."""
    allocated = size + _STRING_OVERHEAD
    step = 1 << (allocated.bit_length() - 3)
    return (allocated // step + 1) * step - _STRING_OVERHEAD
