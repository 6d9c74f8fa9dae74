import random
import uuid

import pytest

from recallq.deck.entries import decode_events, encode_event, encode_term, read_entries, read_terms
from recallq.events.event import ANSWER, OPEN, UNDO, VIEW, Event
from recallq.events.times import EARLIEST, LATEST

UUID = "00000000-0000-4000-8000-00000000000a"
TERMS = [str(row) for row in range(100_000)]
IDS = [
    UUID,
    UUID.upper(),
    UUID.replace("-", ""),
    UUID.replace("-", "") + "----",
    UUID[:-2] + "-" + UUID[-2:],
    UUID[:-2] + "--",
    UUID[:-2] + "  ",
    "7f3a",
    "00FF00FF",
    "0123456789a",
    "ab cd",
    "ab-cd",
    "-",
    "\0",
    "deadbeef\n",
    "ü" * 128,
    "ab" * 128,
]


def encoded(events):
    return b"".join(encode_event(event, int(event.term_id or 0)) for event in events)


def decoded(data):
    return decode_events(read_entries(data), "u", "s", TERMS)


def random_event(rng):
    term = str(rng.choice([0, 255, 256, 65_535, 65_536, 99_999]))
    at = rng.choice([EARLIEST, LATEST - 1, rng.randrange(EARLIEST, LATEST)])
    kind = rng.choice([ANSWER, ANSWER, ANSWER, VIEW, UNDO])
    event = Event(kind, "u", "s", term, rng.choice(IDS), at, rng.randrange(2))
    event = event._replace(source=rng.choice(["", "", "/", "/web", "ü" * 128]))
    if kind != ANSWER:
        return event
    return event._replace(
        question_type=rng.randrange(4),
        choices=rng.choice([0, 0, 4, 255, 256, 65_535]),
        score=rng.choice([0.0, 1.0, 1.0, 1 / 3]),
        grade=rng.randrange(5),
        trials=rng.choice([1, 1, 1, 65_535]),
    )


@pytest.mark.parametrize("size", [1, 2000])
def test_entries_keep_events_exactly(size):
    rng = random.Random(size)
    for _ in range(2000 // size):
        events = [random_event(rng) for _ in range(size)]
        events.append(
            Event(OPEN, "u", "s", "", "id", EARLIEST, exam_at=rng.choice([0, LATEST - 1]))
        )
        assert decoded(encoded(events)) == events


def test_terms_are_read_in_the_order_of_their_rows():
    terms = ["a", "ü" * 128, "\0"]
    event = encoded([random_event(random.Random(0))])
    assert read_terms(event.join(map(encode_term, terms))) == terms


def test_an_ids_hash_depends_on_the_row_and_id_alone():
    first = Event(ANSWER, "u", "s", "300", "7f3a", EARLIEST, choices=4, score=0.5)
    undo = first._replace(kind=UNDO, at=LATEST - 1, choices=0, score=0.0, source="/web")
    hashes = read_entries(encoded([first, undo, first._replace(term_id="3")])).id_hashes
    assert hashes[0] == hashes[1] != hashes[2]


def test_the_usual_answer_takes_sixteen_bytes_beside_its_uuid():
    answer = Event(ANSWER, "u", "s", "49", str(uuid.uuid4()), LATEST - 1, score=1.0)
    assert len(encoded([answer])) == 16 + 16


def test_the_bytes_of_an_entry_follow_the_written_layout():
    event = Event(ANSWER, "u", "s", "5", "x", EARLIEST, 1, choices=4, score=1.0, source="/web")
    head = b"\x1b\0" + b"\0" + bytes([2 | 4 | 8]) + EARLIEST.to_bytes(8, "little") + b"\5\0\0\0"
    assert encoded([event]) == head + b"\0x" + b"\1\0\4" + b"\6\3/web"
    assert encode_term("ab") == b"\5\0\xffab"


def test_kinds_and_fields_of_a_later_version_are_passed_over():
    event = Event(ANSWER, "u", "s", "5", "x", EARLIEST, question_type=200, score=1.0)
    entry = encoded([event]) + b"\x63\2abc"
    with_new_field = len(entry).to_bytes(2, "little") + entry[2:]
    of_new_kind = b"\6\0\x09abc"
    assert decoded(of_new_kind + with_new_field + of_new_kind) == [event]
