import logging
import ssl
import uuid
from datetime import UTC, datetime

import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.serialization import MessageField

from recallq.errors import OutageError, RecallqError
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError
from recallq.settings import Settings
from tests.support.schema_registry import avro_record, schema_registry
from tests.support.schemas import SCHEMAS
from tests.support.undecoded import ANSWER, record

AVRO = (SCHEMAS / "event.avsc").read_text()
EXPECTED = Decoder(Settings()).decode(record(ANSWER))
FIELDS = {"user_id": "string", "term_id": "string", "correct": "boolean"}
UUID = uuid.UUID(int=7)
JSON_OBJECT = '{"type": "object", "title": "Key"}'
KEYS = {  # the schema's language, the schema, a key, and the id that it stands for
    "avro-string": ("avro", '"string"', "añil", "añil"),
    "avro-int": ("avro", '"int"', 0, "0"),
    "avro-long": ("avro", '"long"', 2**40, str(2**40)),
    "avro-nullable": ("avro", '["null", "string"]', "ana", "ana"),
    "avro-uuid": ("avro", '{"type": "string", "logicalType": "uuid"}', UUID, str(UUID)),
    "avro-longest": ("avro", '"string"', "k" * 256, "k" * 256),
    "avro-record": ("avro", avro_record("Key", id="string"), {"id": "ana"}, "ana"),
    "json-string": ("json", '{"type": "string", "title": "Key"}', 'a"ñ', 'a"ñ'),
    "json-integer": ("json", '{"type": "integer", "title": "Key"}', 7, "7"),
    "json-object": ("json", JSON_OBJECT, {"id": "ana"}, "ana"),
}
each_key = pytest.mark.parametrize("kind", KEYS)
each_framing = pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])


@pytest.fixture
def registry():
    with schema_registry() as server:
        yield server


@pytest.fixture
def decoder(registry):
    return Decoder(Settings(schema_registry=registry.url))


def mapped(registry, folder, text):
    (folder / "m.toml").write_text(text)
    return Decoder(Settings(schema_registry=registry.url, mapping=str(folder / "m.toml")))


def register(registry, name, references=(), **types):
    """Registers a record under its own name, and returns a reference to it."""
    schema = Schema(avro_record(name, **types), "AVRO", list(references))
    registry.client().register_schema(name, schema)
    return SchemaReference(name, name, 1)


def framed_key(registry, kind, in_header):
    """The key and headers of a record, for one of KEYS."""
    language, schema, key, _ = KEYS[kind]
    headers = [] if in_header else None
    serialize = getattr(registry, language)(schema, headers, part=MessageField.KEY)
    return {"key": serialize(key), "headers": headers or []}


def reason(decoder, value):
    with pytest.raises(BadEventError) as caught:
        decoder.decode(record(value))
    return caught.value.reason


def test_avro_json_schema_and_plain_json_share_a_topic(registry, decoder):
    values = [
        registry.avro(AVRO)(ANSWER),
        registry.json((SCHEMAS / "event.schema.json").read_text())(ANSWER),
        ANSWER,
    ]
    registry.requests = 0
    assert [decoder.decode(record(value)) for value in values * 3] == [EXPECTED] * 9
    assert registry.requests == 2
    assert decoder.does_io


def test_a_schema_may_evolve(registry, decoder):
    old = registry.avro(avro_record(**FIELDS, dropped="int"))({**ANSWER, "dropped": 1})
    millis = {"type": "long", "logicalType": "timestamp-millis"}
    schema = avro_record(answered_at=millis, device="bytes", **{**FIELDS, "term_id": "long"})
    time = datetime(2026, 1, 2, 10, tzinfo=UTC)
    new = registry.avro(schema)({**ANSWER, "term_id": 7, "answered_at": time, "device": b"\xff"})
    assert decoder.decode(record(new))[3::2][:2] == ("7", 1_767_348_000_000_000)
    assert decoder.decode(record(old)) == EXPECTED


def test_the_schema_may_be_named_in_a_header(registry, decoder):
    headers = []
    value = registry.avro(AVRO, headers)(ANSWER)
    assert decoder.decode(record(value, headers=headers)) == EXPECTED


def test_references_framed_keys_and_a_mapping(registry, tmp_path):
    registry.client().register_schema("term", Schema(avro_record("Term", id="string"), "AVRO"))
    references = [SchemaReference("Term", "term", 1)]
    schema = Schema(avro_record(term="Term", ok="boolean"), "AVRO", references)
    value = registry.avro(schema)({"term": {"id": "perro"}, "ok": True})
    key = registry.avro('"string"')("ana")
    mapping = '[fields]\nuser_id = "$key"\nterm_id = "term.id"\ncorrect = "ok"'
    decoder = mapped(registry, tmp_path, mapping)
    assert decoder.decode(record(value, key=key)) == EXPECTED


@each_framing
def test_a_union_of_referenced_records(registry, decoder, tmp_path, in_header):
    device = register(registry, "app.Device", model="string")
    answered = register(registry, "app.Answered", [device], **FIELDS, device="app.Device")
    visited = register(registry, "app.Visited", [device], page="string", device="app.Device")
    union = Schema('["app.Visited", "app.Answered"]', "AVRO", [visited, answered])
    headers = [] if in_header else None
    serialize, phone = registry.avro(union, headers), {"device": {"model": "phone"}}
    answer = record(serialize({**ANSWER, **phone}), headers=headers or [])
    visit = record(serialize({"page": "home", **phone}), headers=headers or [])
    assert decoder.decode(answer) == EXPECTED

    filtering = mapped(registry, tmp_path, 'native = "."\n[keep]\n"$record" = "app.Answered"')
    assert filtering.decode(answer) == EXPECTED
    assert filtering.decode(visit) is None


@pytest.mark.parametrize("schema", ["{}", '["null", {}]'], ids=["alone", "in-a-union"])
def test_a_record_that_is_defined_in_place_has_its_name_too(registry, tmp_path, schema):
    value = registry.avro(schema.format(avro_record("app.Answered", **FIELDS)))(ANSWER)
    decoder = mapped(registry, tmp_path, 'native = "."\n[fields]\nset_id = "$record"')
    assert decoder.decode(record(value)).set_id == "app.Answered"


@each_key
@each_framing
def test_a_framed_key_names_the_learner(registry, tmp_path, kind, in_header):
    *_, key, expected = KEYS[kind]
    path = "$key.id" if isinstance(key, dict) else "$key"
    decoder = mapped(registry, tmp_path, f'native = "."\n[fields]\nuser_id = "{path}"')
    event = decoder.decode(record(ANSWER, **framed_key(registry, kind, in_header)))
    assert event.user_id == expected


@each_key
@each_framing
def test_a_framed_key_names_the_set_to_define_or_delete(registry, decoder, kind, in_header):
    envelope, expected = framed_key(registry, kind, in_header), KEYS[kind][-1]
    for message in {"terms": ["a"]}, {"set_id": expected, "terms": ["a"]}:
        assert decoder.decode_set(record(message, **envelope))[0] == expected
    assert decoder.decode_set(record(None, **envelope)) == (expected, None)


def test_a_set_key_with_several_fields_needs_a_set_id(registry, decoder):
    serialize = registry.json(JSON_OBJECT, part=MessageField.KEY)
    key = serialize({"school": "x", "set_id": "s"})
    assert decoder.decode_set(record(None, key=key)) == ("s", None)
    for unusable in {"school": "x", "id": "s"}, {"id": True}, {"id": 1.5}:
        with pytest.raises(BadEventError, match=r"^key: should be an id"):
            decoder.decode_set(record(None, key=serialize(unusable)))


@pytest.mark.parametrize("key", ["ana", '"ana"', "007", '{"id": 1}'])
def test_a_plain_key_stays_as_it_is(registry, tmp_path, key):
    decoder = mapped(registry, tmp_path, 'native = "."\n[fields]\nuser_id = "$key"')
    assert decoder.decode(record(ANSWER, key=key.encode())).user_id == key
    assert decoder.decode_set(record(None, key=key.encode())) == (key, None)


@each_framing
def test_a_framed_key_needs_a_registry(registry, in_header):
    tombstone = record(None, **framed_key(registry, "json-string", in_header))
    with pytest.raises(BadEventError, match="set RECALLQ_SCHEMA_REGISTRY"):
        Decoder(Settings()).decode_set(tombstone)


def test_a_framed_set(registry, decoder):
    value = registry.json((SCHEMAS / "set.schema.json").read_text())({"terms": ["a"]})
    assert decoder.decode_set(record(value, key=b"s"))[1].terms == ("a",)


def test_what_can_never_be_read_is_a_bad_event(registry, decoder):
    good = registry.avro(AVRO)(ANSWER)
    registry.client().register_schema("p", Schema('syntax = "proto3";', "PROTOBUF"))
    registry.client().register_schema("b", Schema('{"type": "nothing"}', "AVRO"))
    for schema_id in (2, 3, 99, 2**32 - 1):
        assert reason(decoder, b"\0" + schema_id.to_bytes(4) + good[5:]) == "unknown_schema"
    for value in (b"\0\0", good[:-1], good + b"\0", registry.avro('"string"')("text")):
        assert reason(decoder, value) == "malformed"
    assert reason(Decoder(Settings()), good) == "unknown_schema"


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        (["null", "Answer"], b"\2" * 65_000),
        ({"type": "array", "items": "null"}, b"\xfe" * 8 + b"\1"),
    ],
    ids=["deep", "endless"],
)
def test_a_small_value_cannot_expand_without_bound(registry, decoder, kind, payload):
    registry.client().register_schema("s", Schema(avro_record(more=kind), "AVRO"))
    assert reason(decoder, b"\0\0\0\0\1" + payload) in ("malformed", "unknown_schema")


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503, 200])
def test_an_outage_is_no_bad_event(registry, decoder, status):
    value = record(registry.avro(AVRO)(ANSWER))
    registry.failure = (status, {"error_code": status})
    with pytest.raises(OutageError):
        decoder.decode(value)
    registry.failure = None
    assert decoder.decode(value) == EXPECTED


def test_the_password_stays_out_of_logs_and_errors(caplog):
    with schema_registry() as registry:
        value = record(registry.avro(AVRO)(ANSWER))
        settings = Settings(schema_registry=registry.url)
        caplog.set_level(logging.DEBUG)
        Decoder(settings).decode(value)
    with pytest.raises(OutageError) as outage:
        Decoder(settings).decode(value)
    with pytest.raises(RecallqError, match="RECALLQ_SCHEMA_REGISTRY") as wrong:
        Decoder(Settings(schema_registry="worker:s3cret@127.0.0.1"))
    assert "schemas/ids" in caplog.text
    assert "s3cret" not in caplog.text + str(outage.value) + str(wrong.value)


def test_certificates_are_verified(tmp_path):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with schema_registry(tls) as registry:
        client = registry.client(**{"ssl.ca.location": str(ca_file)})
        value = record(registry.avro(AVRO, client=client)(ANSWER))
        trusting = Settings(schema_registry=registry.url, schema_registry_ca_file=ca_file)
        assert Decoder(trusting).decode(value) == EXPECTED
        with pytest.raises(OutageError):
            Decoder(Settings(schema_registry=registry.url)).decode(value)
