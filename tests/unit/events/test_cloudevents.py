import base64
import json
import uuid

import pytest

from recallq.events.decode import Decoder
from recallq.events.event import BadEventError
from recallq.events.mapping_file import PRESETS
from recallq.events.writing import encode
from recallq.settings import Settings
from tests.support.undecoded import ANSWER, record

NATIVE = Decoder(Settings())
STRUCTURED = Decoder(Settings(mapping="cloudevents-structured"))
BINARY = Decoder(Settings(mapping="cloudevents-binary"))


def structured(data, **attributes):
    return STRUCTURED.decode(record({**attributes, "data": data}))


def binary(data, **attributes):
    headers = [(f"ce_{name}", value.encode()) for name, value in attributes.items()]
    return BINARY.decode(record(data, headers=headers))


def as_base64(data):
    return base64.b64encode(json.dumps(data).encode()).decode()


each_mode = pytest.mark.parametrize("decode", [structured, binary])


@each_mode
@pytest.mark.parametrize("kind", [{}, {"type": "view"}, {"type": "undo", "target": "1"}])
def test_the_envelopes_id_comes_with_its_source_which_survives_sending(decode, kind):
    event = decode({**ANSWER, **kind}, id="1", source="/web")
    assert (event.event_id, event.source) == ("1", "/web")
    assert NATIVE.decode(record(encode(event))) == event


@each_mode
def test_an_id_in_the_data_takes_no_source_from_the_envelope(decode):
    data = {**ANSWER, "event_id": "e"}
    assert decode(data, id="1", source="/web").source == ""
    assert decode({**data, "event_source": "app"}, id="1", source="/web").source == "app"


@each_mode
@pytest.mark.parametrize(
    "event_id", [str(uuid.UUID(int=2**127 - 1)), str(uuid.UUID(int=15)).upper()]
)
def test_a_uuid_needs_no_source(decode, event_id):
    assert decode(ANSWER, id=event_id, source="/web") == decode(ANSWER, id=event_id)


def test_a_source_does_not_change_an_event_with_a_default_id():
    assert NATIVE.decode(record({**ANSWER, "event_source": "/web"})) == NATIVE.decode(
        record(ANSWER)
    )


def test_long_sources_are_shortened_and_stay_distinct():
    sources = {structured(ANSWER, id="1", source="é" * 128 + end).source for end in ("", "a", "b")}
    assert sorted(len(source.encode()) for source in sources) == [32, 32, 256]


def test_data_may_come_as_base64():
    envelope = {"id": "1", "source": "/web"}
    for data in ANSWER, {**ANSWER, "event_id": "é"}:
        event = STRUCTURED.decode(record({**envelope, "data_base64": as_base64(data)}))
        assert event == structured(data, **envelope)


@pytest.mark.parametrize("text", ["no base64!", "é", 7, "", "CJYB", as_base64([ANSWER])])
def test_base64_that_is_no_json_object_is_named(text):
    with pytest.raises(BadEventError, match=r"^data_base64: ") as caught:
        STRUCTURED.decode(record({"id": "1", "data_base64": text}))
    assert caught.value.reason == "malformed"


def test_filters_see_decoded_data_but_other_types_are_not_decoded(tmp_path):
    path = tmp_path / "m.toml"
    keep = '[keep]\ntype = "answered"\n"data.user_id" = "ana"'
    path.write_text(PRESETS["cloudevents-structured"].read_text() + keep)
    decoder = Decoder(Settings(mapping=str(path)))

    def decode(kind, text):
        return decoder.decode(record({"type": kind, "data_base64": text}))

    assert decode("answered", as_base64(ANSWER)).user_id == "ana"
    assert decode("answered", as_base64({**ANSWER, "user_id": "bo"})) is None
    assert decode("uploaded", "CJYB") is None
