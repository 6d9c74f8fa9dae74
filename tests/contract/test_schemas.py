"""schemas/ says what the decoder does."""

import json

import jsonschema
import pytest
import yaml

from recallq.events import reasons
from recallq.events.decode import Decoder
from recallq.events.event import DIRECTIONS, KINDS, QUESTION_TYPES, BadEventError
from recallq.events.messages import FIELDS
from recallq.kafka.dead_letters import ERROR, ORIGIN, REASON, TRUNCATED
from recallq.settings import Settings
from tests.support.schemas import SCHEMAS, generate
from tests.support.undecoded import record

DECODER = Decoder(Settings())


def examples(verdict):
    paths = sorted(SCHEMAS.glob(f"examples/*/{verdict}/*.json"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def schema_and_decoder(path):
    kind = path.parents[1].name
    schema = json.loads((SCHEMAS / f"{kind}.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    decode = DECODER.decode if kind == "event" else DECODER.decode_set
    return jsonschema.Draft7Validator(schema), decode


def test_json_schemas_match_the_types():
    for name, text in generate().items():
        saved = json.loads((SCHEMAS / name).read_text())
        assert saved == json.loads(text), "run: python -m tests.support.schemas"


@examples("valid")
def test_valid(path):
    schema, decode = schema_and_decoder(path)
    schema.validate(json.loads(path.read_text()))
    assert decode(record(path.read_bytes()))


@examples("invalid")
def test_invalid(path):
    """The file's name starts with the field at fault."""
    schema, decode = schema_and_decoder(path)
    assert not schema.is_valid(json.loads(path.read_text()))
    with pytest.raises(BadEventError, match=f"^{path.name.partition('.')[0]}: "):
        decode(record(path.read_bytes()))


def test_avro_has_the_same_fields_and_names():
    schema = json.loads((SCHEMAS / "event.avsc").read_text())
    types = {field["name"]: field["type"] for field in schema["fields"]}
    assert types.keys() == set(FIELDS)
    for name, symbols in (
        ("type", KINDS),
        ("direction", DIRECTIONS),
        ("question_type", QUESTION_TYPES),
    ):
        assert tuple(types[name]["symbols"]) == symbols


def test_asyncapi_names_the_real_topics_and_schemas():
    text = (SCHEMAS / "asyncapi.yaml").read_text()
    channels = yaml.safe_load(text)["channels"].values()
    topics = Settings().topics
    addresses = {channel["address"] for channel in channels}
    assert addresses == {topics.events, topics.sets, topics.dead_letters}
    for name in ("event.schema.json", "set.schema.json", "event.avsc"):
        assert f"$ref: ./{name}" in text


def test_asyncapi_describes_real_dead_letters():
    channel = yaml.safe_load((SCHEMAS / "asyncapi.yaml").read_text())["channels"]["deadLetters"]
    headers = channel["messages"]["deadLetter"]["headers"]["properties"]
    assert headers.keys() == {REASON, ERROR, TRUNCATED, ORIGIN}
    vocabulary = set(reasons.ALL)
    assert set(headers[REASON]["enum"]) == vocabulary
