"""Learners and decks as Redis holds them. schemas/redis-layout.md is the contract.

A deck is one string: rows, term ids, the log and a trailer, with room to grow. So it is read in
one piece, and an answer rewrites only its term's row and the end of the log.
"""

import struct
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from zlib import crc32

import msgspec

from recallq.errors import RecallqError
from recallq.store.status import decode_status
from recallq.study.answer_log import AnswerLog
from recallq.study.catalog import Catalog
from recallq.study.deck import NO_EXAM, Deck, Learner

pack = msgspec.msgpack.Encoder().encode

_STRING_OVERHEAD = 10  # bytes that Redis adds to a string, at most
_PROGRESS = struct.Struct("<IQ")  # the answers that count, and the latest time
# A checksum of the log and the trailer, the trailer's length, and a byte that is not zero.
_FOOTER = struct.Struct("<IHB")

Patch = tuple[int, bytes | bytearray]  # an offset, and the bytes to put there


class UnreadableError(RecallqError):
    """Something other than recallq has changed what it stored."""


@dataclass(slots=True, eq=False)
class StoredLearner(Learner):
    record: bytes = b""  # as last read or written: every write checks that Redis still has it
    decks: "dict[str, StoredDeck]" = field(default_factory=dict)  # those that have been loaded
    cached_size: int = 0
    in_use: bool = False  # since the cache last considered letting them go


class Layout(msgspec.Struct, array_like=True, gc=False):
    """Where the parts of a stored deck lie. The rows start at 0."""

    folded_by: str = ""
    terms: int = 0
    rows_end: int = 0
    terms_start: int = 0
    terms_end: int = 0
    log_start: int = 0
    terms_checksum: int = 0


@dataclass(slots=True, eq=False)
class StoredDeck(Deck):
    learner: StoredLearner
    layout: Layout = field(default_factory=Layout)
    outline: bytes = b""  # as stored after the log: what answers seldom change
    logged: int = 0  # bytes of the log that are stored
    log_checksum: int = 0  # of those
    capacity: int = 0  # the length of the string; 0 if Redis holds no such deck
    shards: list[int] = field(default_factory=list)  # whose indexes list it; the last refreshes it
    ticket: bytes = b""  # makes its entry in that shard's schedule unique
    refresh_at: float = 0.0  # when that entry falls due; 0 unless this replica made and owns it

    def size(self) -> int:
        """Bytes of memory, roughly, on average until it is next written whole."""
        room = self.capacity - self.layout.log_start - self.logged
        return 1500 + 40 * len(self.slots) + len(self.rows) + self.log.size(room // 2)


_decode_learner = msgspec.msgpack.Decoder(tuple[bytes, int, bytes]).decode
_decode_names = msgspec.msgpack.Decoder(list[str]).decode
_decode_outline = msgspec.msgpack.Decoder(
    tuple[Layout, int, tuple[int, int], list[int], bytes]
).decode


def encode_learners(learners: Sequence[Learner], version: bytes) -> list[bytes]:
    return [pack((version, learner.erased_until, learner.profile)) for learner in learners]


def decode_learner(user_id: str, record: bytes | None) -> StoredLearner:
    if record is None:
        return StoredLearner(user_id)
    try:
        _, erased_until, profile = _decode_learner(record)
    except ValueError:  # something else wrote it; the decks are whole without it
        return StoredLearner(user_id, record=record)
    return StoredLearner(user_id, erased_until, profile, record)


def encode_tail(deck: StoredDeck) -> Patch:
    """The new records and what follows them, with the outline as last encoded. They may not fit.

    As with the other encoders, the deck then counts as stored: if the write fails, drop it.
    """
    start = deck.logged
    tail = deck.log.data[start:]
    deck.logged = start + len(tail)
    deck.log_checksum = checksum = crc32(tail, deck.log_checksum)
    trailer = deck.outline + _PROGRESS.pack(deck.turns, deck.latest_at)
    tail += trailer + _FOOTER.pack(crc32(trailer, checksum), len(trailer), 1)
    return deck.layout.log_start + start, tail


def encode_outline(deck: StoredDeck) -> list[Patch] | None:
    """Prepare for `encode_tail`. Returns any new term ids; None if it must be written whole."""
    layout = deck.layout
    patches: list[Patch] = []
    if not deck.capacity or layout.folded_by != deck.folded_by:
        return None
    if len(deck.slots) != layout.terms:
        patches.append((layout.terms_end, names := _names(deck, layout.terms)))
        layout.terms, layout.rows_end = len(deck.slots), len(deck.rows)
        layout.terms_end += len(names)
        layout.terms_checksum = crc32(names, layout.terms_checksum)
        if layout.rows_end > layout.terms_start or layout.terms_end > layout.log_start:
            return None
    longest = len(deck.outline)
    _update_outline(deck)
    return patches if len(deck.outline) >= longest else None  # or the old footer would show


def encode_whole(deck: StoredDeck) -> bytes:
    rows, names = deck.rows, _names(deck, 0)
    # Room in proportion to the size keeps the cost of rewriting constant per term added.
    terms_start = len(rows) + len(rows) // 32
    log_start = terms_start + len(names) + len(names) // 16
    places = len(rows), terms_start, terms_start + len(names), log_start
    deck.layout = Layout(deck.folded_by, len(deck.slots), *places, crc32(names))
    _update_outline(deck)
    deck.logged = deck.log_checksum = 0
    _, tail = encode_tail(deck)
    deck.capacity = capacity_for(log_start + len(tail))
    regions = rows.ljust(terms_start, b"\0"), names.ljust(log_start - terms_start, b"\0"), tail
    return b"".join(regions).ljust(deck.capacity, b"\0")


def decode_deck(
    learner: StoredLearner, catalog: Catalog, data: bytes | None, status: bytes | None
) -> StoredDeck:
    """A deck that does not exist is an empty one."""
    if data is None:
        return StoredDeck(learner, catalog)
    try:
        return _decode_deck(learner, catalog, data, status)
    except (ValueError, struct.error) as error:
        raise UnreadableError(f"the stored deck is damaged: {error}") from None


def _decode_deck(
    learner: StoredLearner, catalog: Catalog, data: bytes, status: bytes | None
) -> StoredDeck:
    footer = data.rindex(1) + 1 - _FOOTER.size
    checksum, length, _ = _FOOTER.unpack_from(data, footer)
    trailer, view = data[footer - length : footer], memoryview(data)
    outline, progress = trailer[: -_PROGRESS.size], trailer[-_PROGRESS.size :]
    turns, latest_at = _PROGRESS.unpack(progress)
    layout, opened_at, exam, shards, ticket = _decode_outline(outline)
    log = view[layout.log_start : footer - length]
    # The log is decoded only when it is needed, which would be too late to refuse it.
    names, log_checksum = view[layout.terms_start : layout.terms_end], crc32(log)
    if crc32(trailer, log_checksum) != checksum or crc32(names) != layout.terms_checksum:
        raise ValueError("its checksum is wrong")
    terms = _decode_names(b"\xdd" + layout.terms.to_bytes(4) + names)  # as one array
    return StoredDeck(
        learner,
        catalog,
        AnswerLog(log),
        slots=array("i", catalog.slots(terms)),
        rows=bytearray(view[: layout.rows_end]),
        folded_by=sys.intern(layout.folded_by),
        turns=turns,
        latest_at=latest_at,
        opened_at=opened_at,
        exam=exam if any(exam) else NO_EXAM,
        outline_changed=False,
        recent=decode_status(status).event_ids if status else [],
        layout=layout,
        outline=outline,
        logged=len(log),
        log_checksum=log_checksum,
        capacity=len(data),
        shards=shards,
        ticket=ticket,
    )


def _names(deck: Deck, first_row: int) -> bytes:
    return b"".join(map(pack, deck.terms(first_row)))


def _update_outline(deck: StoredDeck) -> None:
    deck.outline = pack((deck.layout, deck.opened_at, deck.exam, deck.shards, deck.ticket))
    deck.outline_changed = False


def capacity_for(size: int) -> int:
    """As long as the string can be for the same memory: jemalloc has four sizes per doubling."""
    step = 1 << (size + _STRING_OVERHEAD).bit_length() - 3
    return ((size + _STRING_OVERHEAD) // step + 1) * step - _STRING_OVERHEAD
