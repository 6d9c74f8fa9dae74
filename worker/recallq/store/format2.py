"""Reading a deck of format 2, which is written in the present format when it is next saved.

    log start (u32) | rows | zeros | term ids | zeros | outline | log | footer | zeros

The rows were folded from the log, so they are not needed.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Final
from uuid import UUID
from zlib import crc32

import msgspec

from recallq.deck.log import write_log
from recallq.events.event import ANSWER, OPEN, Event
from recallq.store.format import Booked, DecodedDeck

_LOG_START: Final = struct.Struct("<I")
_OUTLINE_END: Final = struct.Struct("<HI")  # the outline's size and checksum
_FOOTER: Final = struct.Struct("<IQIB")  # answers, the latest time, a check, and the byte 1
_ANSWER_HEAD: Final = struct.Struct("<QB")  # the stamp, and the row's low byte

_UUID, _HEX, _TEXT = range(3)
_UUID_BYTES: Final = 16
# By the stamp's code: the row ÷ 256, choices, trials and the score, as far as they are given.
_EXTRAS: Final = (struct.Struct(""), struct.Struct("<BB"), struct.Struct("<HHHd"))
_GRADES: Final = 4  # above these, the same bits give the other kinds of event


class _Layout(msgspec.Struct, array_like=True):
    folded_by: str
    terms: int
    rows_end: int
    terms_start: int
    terms_end: int
    terms_checksum: int


class _Outline(msgspec.Struct, array_like=True):
    layout: _Layout
    opened_at: int
    exam: tuple[int, int]  # when an exam was last named, and when it is
    shards: tuple[int, ...]
    ticket: bytes


def decode_deck(user_id: str, set_id: str, data: bytes) -> DecodedDeck:
    """Raises ValueError, IndexError or struct.error if it is damaged."""
    outline, terms, log = _split(data)
    events = [*_logged(user_id, set_id, terms, log), *_opens(user_id, set_id, outline)]
    return DecodedDeck(write_log(user_id, set_id, events), Booked(outline.shards, outline.ticket))


def _split(data: bytes) -> tuple[_Outline, list[str], bytes]:
    """The outline, the term id of each row, and the log."""
    (log_start,) = _LOG_START.unpack_from(data)
    outline_end = log_start - _OUTLINE_END.size
    outline_size, outline_checksum = _OUTLINE_END.unpack_from(data, outline_end)
    outline_bytes = data[outline_end - outline_size : outline_end]
    outline = msgspec.msgpack.decode(outline_bytes, type=_Outline)

    log_end = data.rindex(1) + 1 - _FOOTER.size
    answers, latest_at, check, _ = _FOOTER.unpack_from(data, log_end)
    log = data[log_start:log_end]
    names = data[outline.layout.terms_start : outline.layout.terms_end]
    if (
        crc32(outline_bytes) != outline_checksum
        or crc32(names) != outline.layout.terms_checksum
        or (crc32(log) ^ answers ^ latest_at) & 0xFFFFFFFF != check
    ):
        raise ValueError("its checksum is wrong")

    array_header = b"\xdd" + outline.layout.terms.to_bytes(4)  # the ids lie end to end
    return outline, msgspec.msgpack.decode(array_header + names, type=list[str]), log


def _logged(user_id: str, set_id: str, terms: Sequence[str], log: bytes) -> Iterator[Event]:
    start = 0
    while start < len(log):
        stamp, row_low = _ANSWER_HEAD.unpack_from(log, start)
        event_id, start = _read_id(_bits(stamp, 0, 2), log, start + _ANSWER_HEAD.size)

        extras = _EXTRAS[_bits(stamp, 2, 2)]
        given = extras.unpack_from(log, start)
        defaults = (0, 0, 1, float(_bits(stamp, 4, 1)))
        row_high, choices, trials, score = given + defaults[len(given) :]
        start += extras.size

        grade_or_kind = _bits(stamp, 8, 3)
        is_answer = grade_or_kind <= _GRADES
        yield Event(
            kind=ANSWER if is_answer else grade_or_kind - _GRADES,
            user_id=user_id,
            set_id=set_id,
            term_id=terms[row_high * 256 + row_low],
            event_id=event_id,
            at=stamp >> 11,
            direction=_bits(stamp, 5, 1),
            question_type=_bits(stamp, 6, 2),
            choices=choices,
            score=score,
            grade=grade_or_kind if is_answer else 0,
            trials=trials,
        )


def _read_id(form: int, log: bytes, start: int) -> tuple[str, int]:
    """The id that starts here, and where it ends."""
    if form == _UUID:
        end = start + _UUID_BYTES
        return str(UUID(bytes=log[start:end])), end
    end = start + 1 + log[start] + 1
    packed = log[start + 1 : end]
    return packed.hex() if form == _HEX else packed.decode(), end


def _opens(user_id: str, set_id: str, outline: _Outline) -> Iterator[Event]:
    """Only the last open was kept, and the last that named an exam."""
    named_at, exam_at = outline.exam
    for at, exam in {outline.opened_at: 0, named_at: exam_at}.items():
        if at:
            yield Event(OPEN, user_id, set_id, "", f"open-{at}", at, exam_at=exam)


def _bits(stamp: int, first: int, count: int) -> int:
    return stamp >> first & (1 << count) - 1
