"""Learners and decks as Redis holds them. schemas/redis-layout.md is the contract.

A deck is one string: rows, term ids, an outline and the log, with room to grow. So it is read in
one piece, and an answer rewrites only its term's row and the end of the log.
"""

import struct
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from zlib import crc32

import msgspec

from recallq.errors import DamagedStateError
from recallq.store.status import decode_status
from recallq.study.answer_log import AnswerLog
from recallq.study.catalog import Catalog
from recallq.study.deck import NO_EXAM, Deck, Learner
from recallq.study.erasure import Erasures

pack = msgspec.msgpack.Encoder().encode

_HEADER = struct.Struct("<I")  # where the log starts
_OUTLINE_END = struct.Struct("<HI")  # its length and its checksum
# The answers that count, the latest time, a check on those and the log, and a byte that is not 0.
_FOOTER = struct.Struct("<IQIB")
_CHECK_BITS = 2**32 - 1
_OUTLINE_ROOM = 24  # bytes: enough for a first open and its exam
_STRING_OVERHEAD = 10  # bytes that Redis adds to a string, at most

ROWS_START = _HEADER.size
VERSION_BYTES = 8

Patch = tuple[int, bytes | bytearray]  # an offset, and the bytes to put there


@dataclass(slots=True, eq=False)
class StoredLearner(Learner):
    record: bytes = b""  # as last read or written: every write checks that Redis still has it
    decks: "dict[str, StoredDeck]" = field(default_factory=dict)  # those that have been loaded
    slot: int = 0  # of their keys, on a cluster
    cached_size: int = 0
    in_use: bool = False  # since the cache last considered letting them go


class Layout(msgspec.Struct, array_like=True, gc=False):
    """Where the rows and the term ids of a stored deck lie."""

    folded_by: str = ""
    terms: int = 0
    rows_end: int = 0
    terms_start: int = 0
    terms_end: int = 0
    terms_checksum: int = 0


@dataclass(slots=True, eq=False)
class StoredDeck(Deck):
    """Once it has been encoded, it counts as stored: if the write fails, drop it."""

    learner: StoredLearner
    layout: Layout = field(default_factory=Layout)
    log_start: int = 0
    log_end: int = 0  # of the part that is stored
    log_checksum: int = 0  # of that part
    capacity: int = 0  # the length of the string; 0 if Redis holds no such deck
    shards: list[int] = field(default_factory=list)  # whose indexes list it; the last refreshes it
    ticket: bytes = b""  # makes its entry in that shard's schedule unique
    refresh_at: float = 0.0  # when that entry falls due; 0 unless this replica made and owns it

    def size(self) -> int:
        """Bytes of memory, roughly, on average until its capacity changes."""
        room = self.capacity - self.log_end
        return 1500 + 40 * len(self.slots) + len(self.rows) + self.log.size(room // 2)


_decode_learner = msgspec.msgpack.Decoder(tuple[bytes, int, bytes]).decode
_decode_erasures = msgspec.msgpack.Decoder(Erasures).decode
_decode_names = msgspec.msgpack.Decoder(list[str]).decode
_decode_outline = msgspec.msgpack.Decoder(
    tuple[Layout, int, tuple[int, int], list[int], bytes]
).decode


def encode_learners(learners: Sequence[Learner], version: bytes) -> list[bytes]:
    records = []
    for learner in learners:
        head = version + pack(learner.erasures) if learner.erasures else version
        records.append(pack((head, learner.erased_until, learner.profile)))
    return records


def decode_learner(user_id: str, record: bytes | None) -> StoredLearner:
    if record is None:
        return StoredLearner(user_id)
    try:
        head, erased_until, profile = _decode_learner(record)
        erasures = Erasures(dated_until=erased_until) if erased_until else None
        if len(head) > VERSION_BYTES:
            erasures = _decode_erasures(head[VERSION_BYTES:])
    except ValueError:  # something else wrote it; the decks are whole without it
        return StoredLearner(user_id, record=record)
    return StoredLearner(user_id, erased_until, profile, erasures, record)


def encode_tail(deck: StoredDeck) -> bytearray:
    """The new records and the footer, which belong where `log_end` was. They may not fit."""
    tail = deck.log.data[deck.log_end - deck.log_start :]
    deck.log_end += len(tail)
    deck.log_checksum = checksum = crc32(tail, deck.log_checksum)
    turns, latest_at = deck.turns, deck.latest_at
    tail += _FOOTER.pack(turns, latest_at, (checksum ^ turns ^ latest_at) & _CHECK_BITS, 1)
    return tail


def encode_outline(deck: StoredDeck) -> list[Patch] | None:
    """Any new term ids, and the outline; None if the deck must be written whole."""
    layout = deck.layout
    patches: list[Patch] = []
    if not deck.capacity or layout.folded_by != deck.folded_by:
        return None
    if len(deck.slots) != layout.terms:
        patches.append((layout.terms_end, names := _names(deck, layout.terms)))
        layout.terms, layout.rows_end = len(deck.slots), ROWS_START + len(deck.rows)
        layout.terms_end += len(names)
        layout.terms_checksum = crc32(names, layout.terms_checksum)
    outline = _outline(deck)
    start = deck.log_start - len(outline)
    fits = layout.rows_end <= layout.terms_start and layout.terms_end <= start
    return [*patches, (start, outline)] if fits else None


def encode_whole(deck: StoredDeck) -> bytes:
    rows, names = deck.rows, _names(deck, 0)
    # Room in proportion to the size keeps the cost of rewriting constant per term added.
    rows_end = ROWS_START + len(rows)
    terms_start = rows_end + len(rows) // 32
    places = rows_end, terms_start, terms_start + len(names)
    deck.layout = Layout(deck.folded_by, len(deck.slots), *places, crc32(names))
    middle = names + bytes(len(names) // 16 + _OUTLINE_ROOM) + _outline(deck)
    deck.log_start = deck.log_end = terms_start + len(middle)
    deck.log_checksum = 0
    header, room = _HEADER.pack(deck.log_start), bytes(terms_start - rows_end)
    whole = b"".join((header, rows, room, middle, encode_tail(deck)))
    deck.capacity = capacity_for(len(whole))
    return whole.ljust(deck.capacity, b"\0")


def capacity_for(size: int) -> int:
    """As long as the string can be for the same memory: jemalloc has four sizes per doubling."""
    step = 1 << (size + _STRING_OVERHEAD).bit_length() - 3
    return ((size + _STRING_OVERHEAD) // step + 1) * step - _STRING_OVERHEAD


def decode_deck(
    learner: StoredLearner, catalog: Catalog, data: bytes | None, status: bytes | None
) -> StoredDeck:
    """A deck that does not exist is an empty one."""
    if data is None:
        return StoredDeck(learner, catalog)
    try:
        return _decode_deck(learner, catalog, data, status)
    except (ValueError, struct.error) as error:
        raise DamagedStateError(f"the stored deck is damaged: {error}") from None


def _decode_deck(
    learner: StoredLearner, catalog: Catalog, data: bytes, status: bytes | None
) -> StoredDeck:
    view, (log_start,) = memoryview(data), _HEADER.unpack_from(data)
    outline_end, log_end = log_start - _OUTLINE_END.size, data.rindex(1) + 1 - _FOOTER.size
    length, outline_checksum = _OUTLINE_END.unpack_from(data, outline_end)
    turns, latest_at, check, _ = _FOOTER.unpack_from(data, log_end)
    outline, log = view[outline_end - length : outline_end], view[log_start:log_end]
    layout, opened_at, exam, shards, ticket = _decode_outline(outline)
    names, log_checksum = view[layout.terms_start : layout.terms_end], crc32(log)
    # The log is decoded only when it is needed, which would be too late to refuse it.
    found = crc32(outline), crc32(names), (log_checksum ^ turns ^ latest_at) & _CHECK_BITS
    if found != (outline_checksum, layout.terms_checksum, check):
        raise ValueError("its checksum is wrong")
    terms = _decode_names(b"\xdd" + layout.terms.to_bytes(4) + names)  # as one array
    return StoredDeck(
        learner,
        catalog,
        AnswerLog(log),
        slots=array("i", catalog.slots(terms)),
        rows=bytearray(view[ROWS_START : layout.rows_end]),
        folded_by=sys.intern(layout.folded_by),
        turns=turns,
        latest_at=latest_at,
        opened_at=opened_at,
        exam=exam if any(exam) else NO_EXAM,
        recent=_recent_events(status),
        outline_changed=False,
        layout=layout,
        log_start=log_start,
        log_end=log_end,
        log_checksum=log_checksum,
        capacity=len(data),
        shards=shards,
        ticket=ticket,
    )


def _recent_events(status: bytes | None) -> list[str]:
    """The rest of a status follows from the deck, so a damaged one is simply written again."""
    try:
        return decode_status(status).event_ids if status else []
    except DamagedStateError:
        return []


def _names(deck: Deck, first_row: int) -> bytes:
    return b"".join(map(pack, deck.terms(first_row)))


def _outline(deck: StoredDeck) -> bytes:
    """What answers seldom change. It ends where the log starts, and is found from there."""
    deck.outline_changed = False
    outline = pack((deck.layout, deck.opened_at, deck.exam, deck.shards, deck.ticket))
    return outline + _OUTLINE_END.pack(len(outline), crc32(outline))
