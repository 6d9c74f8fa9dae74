import random
import uuid

import numpy as np
import pytest

from recallq.events.event import ANSWER, UNDO, VIEW, Event
from recallq.events.times import EARLIEST, LATEST
from recallq.study.records import encode_records, split_records, to_event
from recallq.study.steps import as_answers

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
    rows = np.array([int(event.term_id) for event in events])
    ids, times = [event.event_id for event in events], [event.at for event in events]
    return encode_records(rows, ids, times, as_answers(events), [event.source for event in events])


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
def test_records_keep_events_exactly(size):
    rng = random.Random(size)
    for _ in range(2000 // size):
        events = [random_event(rng) for _ in range(size)]
        data, names = encoded(events)
        records = list(split_records(b"".join(data)))
        assert [to_event("u", "s", TERMS, record) for record in records] == events
        assert [record.name for record in records] == names


def test_a_name_depends_on_the_row_and_id_alone():
    first = Event(ANSWER, "u", "s", "300", "7f3a", EARLIEST, choices=4, score=0.5)
    undo = Event(UNDO, *first[1:5], LATEST - 1, source="/web")
    _, names = encoded([first, undo, first._replace(term_id="3")])
    assert names[0] == names[1] != names[2]


def test_the_usual_answer_takes_nine_bytes_beside_its_uuid():
    (data,), _ = encoded([Event(ANSWER, "u", "s", "49", str(uuid.uuid4()), LATEST - 1, score=1.0)])
    assert len(data) == 9 + 16


def test_the_bytes_of_a_record_follow_the_written_layout():
    event = Event(ANSWER, "u", "s", "5", "x", EARLIEST, choices=4, score=1.0)
    (plain, with_source), _ = encoded([event, event._replace(source="/web")])
    stamp = EARLIEST << 11 | 1 << 4 | 2
    assert plain == (stamp | 1 << 2).to_bytes(8, "little") + b"\5\0x" + b"\0\4"
    assert with_source == (stamp | 3 << 2).to_bytes(8, "little") + b"\5\0x" + b"\1\3/web\0\4"
