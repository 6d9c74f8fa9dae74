import json

import pytest

from recallq.errors import RecallqError
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError
from recallq.events.messages import NATIVE_HEADER
from recallq.settings import Settings
from tests.support.schemas import SCHEMAS
from tests.support.undecoded import ANSWER, record

PLATFORM = str(SCHEMAS / "mappings/platform.toml")
QUIZ = json.loads((SCHEMAS / "examples/formats/platform.json").read_text())


@pytest.fixture
def mapped(tmp_path):
    def decoder(text):
        (tmp_path / "m.toml").write_text(text)
        return Decoder(Settings(mapping=str(tmp_path / "m.toml")))

    return decoder


def test_paths_values_and_constants():
    event = Decoder(Settings(mapping=PLATFORM)).decode(record({**QUIZ, "result": "fail"}))
    assert event[:8] == (0, "ana", "spanish-1", "perro", "7f3a", 1_767_348_000_000_000, 0, 1)
    assert event.score == 0


def test_the_first_path_with_a_value_is_used():
    quiz = record({**QUIZ, "learner": None, "$key": "forged"}, key=b"bo")
    assert Decoder(Settings(mapping=PLATFORM)).decode(quiz).user_id == "bo"


def test_other_events_are_skipped_but_native_ones_are_read():
    decoder = Decoder(Settings(mapping=PLATFORM))
    assert decoder.decode(record({"event": "page.viewed"})) is None
    assert decoder.decode(record(ANSWER)) is None
    assert decoder.decode(record(ANSWER, headers=[NATIVE_HEADER])).term_id == "perro"


def test_a_field_with_a_native_name_is_not_read_unless_mapped():
    event = Decoder(Settings(mapping=PLATFORM)).decode(record({**QUIZ, "grade": 2, "type": "x"}))
    assert event.grade == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"result": "SKIP"}, "correct (from result): 'SKIP' is not among the mapping's values"),
        ({"question": {}}, "term_id (from question.id): missing"),
    ],
)
def test_a_refusal_names_the_platforms_field(change, message):
    with pytest.raises(BadEventError) as caught:
        Decoder(Settings(mapping=PLATFORM)).decode(record({**QUIZ, **change}))
    assert str(caught.value) == message


def test_keys_headers_lists_dots_and_scales(mapped):
    decoder = mapped("""
        time_format = "%d/%m/%Y %H:%M %z"
        [fields]
        user_id = "$key.user"
        event_id = "$header.id"
        term_id = 'items.1."a.b"'
        set_id = { from = "course", default = "misc" }
        score = { from = "points", out_of = 20 }
        answered_at = "when"
    """)
    message = {"items": [{}, {"a.b": 5}], "points": "15", "when": "02/01/2026 10:00 +0000"}
    event = decoder.decode(record(message, key=b'{"user": 7}', headers=[("id", b"e")]))
    assert event[1:6] == ("7", "misc", "5", "e", 1_767_348_000_000_000)
    assert event.score == 0.75


@pytest.mark.parametrize("value", [None, b"\x08\x96", b"x" * 100_000], ids=["none", "raw", "large"])
def test_a_header_filter_skips_without_reading_the_value(mapped, value):
    decoder = mapped('native = "."\n[keep]\n"$header.kind" = ["answer"]')
    assert decoder.decode(record(value, headers=[("kind", b"click")])) is None
    assert decoder.decode(record(ANSWER, headers=[("kind", b"answer")])).score == 1


def test_true_is_no_grade(mapped):
    with pytest.raises(BadEventError, match="grade"):
        mapped('native = "."').decode(record({"user_id": "a", "term_id": "t", "grade": True}))


def test_cloudevents_carry_other_kinds_too():
    view = {"type": "view", "user_id": "ana", "term_id": "perro"}
    time = "2026-01-02T10:00:00Z"
    structured = record({"id": "e", "time": time, "type": "com.example", "data": view})
    binary = record(view, headers=[("ce_id", b"e"), ("ce_time", time.encode())])
    expected = Decoder(Settings()).decode(record({**view, "event_id": "e", "at": time}))
    assert Decoder(Settings(mapping="cloudevents-structured")).decode(structured) == expected
    assert Decoder(Settings(mapping="cloudevents-binary")).decode(binary) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id: a", "not TOML"),
        ("", r"give a \[fields\] table"),
        ('[fields]\nuser = "a"', "no field 'user'"),
        ('[fields]\nuser_id = { form = "a" }', "fields.user_id.form"),
        ('[fields]\nuser_id = ""', "fields.user_id.from"),
        ('[fields]\nuser_id = "a\\nb"', "fields.user_id.from"),
        ('[fields]\nuser_id = { from = "a", constant = "b" }', "either"),
        ('[fields]\ngrade = { from = "a", values = { a = 1, A = 2 } }', "differ only in case"),
    ],
)
def test_a_wrong_mapping_is_refused_at_the_start(mapped, text, message):
    with pytest.raises(RecallqError, match=message):
        mapped(text)


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(RecallqError, match=r"presets are anki, .*xapi"):
        Decoder(Settings(mapping="ankii"))
