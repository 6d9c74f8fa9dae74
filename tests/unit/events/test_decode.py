import time as clock

import pytest

from recallq.errors import RecallqError
from recallq.events import event as codes
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError, Event, TermSet
from recallq.events.writing import encode, encode_set
from recallq.settings import Settings
from tests.support.undecoded import ANSWER, NOW_MS, record

DECODER = Decoder(Settings())
NOW = NOW_MS * 1000
TEN = 1_767_348_000_000_000  # 2026-01-02T10:00:00Z
FAR_AHEAD = "2199-01-01T00:00:00Z"


def decode(timestamp=NOW_MS, **fields):
    return DECODER.decode(record({**ANSWER, **fields}, timestamp=timestamp))


def refusal(call, *arguments, **fields):
    with pytest.raises(BadEventError) as caught:
        call(*arguments, **fields)
    return caught.value.reason, str(caught.value)


def test_defaults():
    event = decode(event_id="e", unknown={"ignored": 1})
    assert event == Event(codes.ANSWER, "ana", "default", "perro", "e", NOW, score=1.0)


def test_every_field_of_an_answer():
    fields = {"direction": "reverse", "question_type": "multiple_choice", "choices": 4}
    event = decode(event_id=7, user_id=-1, set_id=0, score=0.75, trials=4, grade=2, **fields)
    assert event == Event(codes.ANSWER, "-1", "0", "perro", "7", NOW, 1, 1, 4, 0.75, 2, 4)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"type": "view", "direction": "reverse"}, Event(1, "ana", "s", "perro", "e", TEN, 1)),
        ({"type": "undo", "target": 9}, Event(2, "ana", "s", "perro", "9", TEN)),
        ({"type": "open", "exam_at": 2e9}, Event(3, "ana", "s", "", "e", TEN, exam_at=2 * 10**15)),
        ({"type": "erase", "set_id": None, "term_id": ""}, Event(4, "ana", "", "", "e", TEN)),
    ],
)
def test_other_kinds_keep_only_their_own_fields(fields, expected):
    event = decode(**{"event_id": "e", "set_id": "s", "at": "2026-01-02T10:00:00Z", **fields})
    assert event == expected
    assert DECODER.decode(record(encode(event))) == event


@pytest.mark.parametrize(
    ("fields", "score", "grade"),
    [
        ({"correct": None, "grade": 1}, 0, 1),
        ({"correct": None, "grade": 2}, 1, 2),
        ({"correct": False, "grade": 1}, 0, 1),
        ({"correct": True, "grade": 1}, 1, 0),
        ({"correct": False, "grade": 4}, 0, 0),
        ({"correct": True, "score": 0.25}, 0.25, 0),
        ({"correct": True, "score": 0}, 0, 0),
    ],
)
def test_score_decides_then_correct_then_grade(fields, score, grade):
    event = decode(**fields)
    assert (event.score, event.grade) == (score, grade)


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-02T10:00:00.25Z",
        "2026-01-02 11:00:00.250+01:00",
        "2026-01-02t10:00:00.250000999z",
        "2026/01/02 10:00:00.25 UTC",
        "2026-01-02 05:00:00.25-05",
        1767348000.25,
        1767348000250,
        "1767348000250",
    ],
)
def test_every_spelling_of_a_time_gives_the_same_event(time):
    assert decode(answered_at=time) == decode(answered_at="2026-01-02T10:00:00.250Z")
    assert decode(answered_at=time).at == TEN + 250_000


def test_digits_that_look_like_a_compact_date_are_an_epoch():
    assert decode(answered_at="1701011200123").at == 1_701_011_200_123_000


def test_a_zone_settles_local_times_only():
    decoder = Decoder(Settings(timezone="Europe/Madrid"))
    for time in ("2026-01-02T11:00:00", "2026-01-02T10:00:00Z"):
        assert decoder.decode(record({**ANSWER, "answered_at": time})).at == TEN
    with pytest.raises(RecallqError, match="Unknown time zone"):
        Decoder(Settings(timezone="Europe"))


def test_the_default_id_never_changes():
    # Ids are stored: another hash would make a replay count every answer again.
    fields = {"set_id": "spanish-1", "question_type": "multiple_choice", "choices": 4}
    event = decode(1_800_000_000_000, answered_at="2027-01-02T10:00:00Z", **fields)
    assert event.event_id == "0538082b09de86fc"


@pytest.mark.parametrize(
    ("fields", "stored_id"),
    [
        (
            {"term_id": "niño", "correct": False, "answered_at": "2027-01-02T10:00:00.250Z"},
            "5b39fbb890f1c91f",
        ),
        (
            {
                "term_id": 7,
                "score": 0.75,
                "grade": 3,
                "trials": 4,
                "direction": "reverse",
                "question_type": "true_false",
                "answered_at": "2027-01-02T10:00:00.250Z",
            },
            "050f23315475cc95",
        ),
        ({"term_id": "perro", "grade": 1, "event_source": "app"}, "70ba5b02a62435aa"),
        (
            {"term_id": "perro", "score": -0.0, "answered_at": "2100-01-01T00:00:00Z"},
            "a5c4a842b36b634a",
        ),
        (
            {
                "type": "view",
                "term_id": "perro",
                "direction": "reverse",
                "at": "2027-01-02T10:00:00.250Z",
            },
            "182b21b1b1bdf330",
        ),
        (
            {
                "type": "open",
                "set_id": "spanish-1",
                "exam_at": 2000000000.0,
                "at": "2027-01-02T10:00:00.250Z",
            },
            "fa6ffe9b3b4e1e8a",
        ),
        ({"type": "erase", "at": "2027-01-02T10:00:00.250Z"}, "1c1d8d298325f355"),
    ],
)
def test_every_kind_and_field_keeps_its_default_id(fields, stored_id):
    event = DECODER.decode(record({"user_id": "ana", **fields}, timestamp=1_800_000_000_000))
    assert event.event_id == stored_id


def test_the_default_id_follows_meaning_and_not_spelling():
    spelled_out = decode(user_id="7", set_id="default", direction="forward", correct=None, score=1)
    assert decode(user_id=7).event_id == spelled_out.event_id
    assert decode(score=-0.0).event_id == decode(correct=False).event_id
    others = [{}, {"correct": False}, {"direction": "reverse"}, {"timestamp": NOW_MS + 1}]
    others += [{"user_id": "an", "set_id": "adefault"}, {"type": "view"}]
    assert len({decode(**fields).event_id for fields in others}) == len(others)


def test_a_future_time_is_capped_but_keeps_its_id():
    first, again = (decode(NOW_MS + wait, answered_at="2100-01-01T00:00:00Z") for wait in (0, 5))
    assert (first.at, again.at) == (NOW, NOW + 5000)
    assert first.event_id == again.event_id


@pytest.mark.parametrize(
    "fields",
    [{**ANSWER, "answered_at": FAR_AHEAD}, {"type": "erase", "user_id": "ana", "at": FAR_AHEAD}],
)
def test_a_timestamp_in_seconds_caps_at_the_end_of_that_second(fields):
    event = DECODER.decode(record(fields, timestamp=NOW_MS // 1000))
    assert event.at == NOW + 999_000


@pytest.mark.parametrize("timestamp", [None, -1, 0, 2**63 - 1])
def test_a_record_without_a_usable_timestamp_needs_its_own_time(timestamp):
    assert decode(timestamp, answered_at=TEN // 1000).at == TEN
    assert refusal(decode, timestamp) == ("missing_field", "answered_at: missing")


@pytest.mark.parametrize("timestamp", [None, -1, 0, 12345, 2**63 - 1])
@pytest.mark.parametrize("mapping", [None, "cloudevents-binary"])
@pytest.mark.parametrize(
    ("message", "field"), [(ANSWER, "answered_at"), ({"type": "erase", "user_id": "ana"}, "at")]
)
def test_a_future_time_that_nothing_can_cap_is_refused(timestamp, mapping, message, field):
    decoder = Decoder(Settings(mapping=mapping))
    reason, text = refusal(
        decoder.decode, record({**message, field: FAR_AHEAD}, timestamp=timestamp)
    )
    assert reason == "invalid_time"
    assert text.startswith(f"{field}: {FAR_AHEAD} is in the future")


def test_a_slightly_fast_clock_needs_no_cap():
    soon = int(clock.time()) + 30
    assert decode(-1, answered_at=soon).at == soon * 1_000_000


@pytest.mark.parametrize(
    ("field", "value", "reason"),
    [
        *(("user_id", value, "invalid_field") for value in ("", True, 1.0, None, [1], {})),
        ("set_id", "", "invalid_field"),
        ("term_id", "x" * 50_000, "too_large"),
        ("event_id", "é" * 129, "too_large"),
        ("user_id", 10**256, "too_large"),
        *(("score", value, "invalid_field") for value in (float("nan"), 1.1, -0.1, True, "1")),
        *(("grade", value, "invalid_field") for value in (0, 5, 2.5, True)),
        ("correct", 1, "invalid_field"),
        ("trials", 0, "invalid_field"),
        ("choices", 2**16, "invalid_field"),
        ("type", "y" * 50_000, "invalid_field"),
        ("answered_at", True, "invalid_field"),
        ("answered_at", "2026-01-02T10:00:00", "ambiguous_time"),
        ("answered_at", "03/04/2026", "ambiguous_time"),
        *(
            ("answered_at", value, "invalid_time")
            for value in (0, -1, TEN, 10**400, float("inf"), float("nan"), "soon", "")
        ),
        ("answered_at", "1970-12-31T23:59:59Z", "invalid_time"),
        ("answered_at", "2200-01-01T00:00:00Z", "invalid_time"),
        ("answered_at", "0001-01-01T00:00:00+23:00", "invalid_time"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_the_field_briefly(field, value, reason):
    got, message = refusal(decode, **{field: value})
    assert got == reason
    assert message.startswith(f"{field}: ")
    assert len(message) < 250


@pytest.mark.parametrize(
    "value",
    [None, b"", b"{", b"[]", b"null", b"\xff", b"[" * 60_000, {**ANSWER, "user_id": "\ud800"}],
    ids=lambda value: ascii(value)[:20],
)
def test_malformed(value):
    assert refusal(DECODER.decode, record(value))[0] == "malformed"


def test_limits_are_exact():
    assert decode(user_id="é" * 128).user_id == "é" * 128
    padded = record(ANSWER).value.ljust(64 * 1024)
    assert DECODER.decode(record(padded)).score == 1
    assert refusal(DECODER.decode, record(padded + b" "))[0] == "too_large"


def test_sets():
    message = {"terms": ["b", 1, "1", "a"], "directions": ["reverse", "forward", "reverse"]}
    expected = TermSet("s", ("b", "1", "a"), (0, 1))
    assert DECODER.decode_set(record(message, key=b"s")) == ("s", expected)
    assert DECODER.decode_set(record(encode_set(expected))) == ("s", expected)
    assert DECODER.decode_set(record(None, key=b"s")) == ("s", None)
    assert len(DECODER.decode_set(record({"terms": [*range(10**5)]}, key=b"s"))[1].terms) == 10**5


@pytest.mark.parametrize(
    ("message", "key", "reason", "field"),
    [
        (None, None, "missing_field", "key"),
        (None, b"\xff", "invalid_field", "key"),
        (None, b"k" * 257, "too_large", "key"),
        ({"terms": []}, None, "missing_field", "set_id"),
        ({"set_id": "a", "terms": []}, b"b", "invalid_field", "set_id"),
        ({"terms": [""]}, b"s", "invalid_field", "terms"),
        ({"terms": ["é" * 129]}, b"s", "too_large", "terms"),
        ({"terms": [*range(100_001)]}, b"s", "too_large", "terms"),
        ({"terms": ["x" * 200] * 6000}, b"s", "too_large", "set"),
    ],
)
def test_bad_sets(message, key, reason, field):
    got, text = refusal(DECODER.decode_set, record(message, key=key))
    assert (got, text.partition(":")[0]) == (reason, field)
