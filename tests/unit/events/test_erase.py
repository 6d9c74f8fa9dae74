"""An erase removes all of a learner's sets, so one that names a set or a term is refused."""

import json

import pytest

from recallq.events.decode import Decoder
from recallq.events.event import ERASE, BadEventError
from recallq.logfiles.logs import LogFile, LogOptions
from recallq.settings import Settings
from tests.support import formats
from tests.support.schema_registry import schema_registry
from tests.support.schemas import SCHEMAS
from tests.support.undecoded import record

MESSAGE = {"type": "erase", "user_id": "ana", "at": 1_767_348_000}
MAPPING = """
    [fields]
    user_id = "learner"
    set_id = {set_rule}
    term_id = {{ from = "question", default = "misc", integer = true }}
    type = {{ from = "event", values = {{ deleted = "Erase", seen = "view" }} }}
"""


def from_topic(message, **settings):
    try:
        return Decoder(Settings(**settings)).decode(record(message))
    except BadEventError as error:
        return error


def from_file(folder, content, **options):
    (folder / "log").write_bytes(content)
    with LogFile(folder / "log", LogOptions(**options), for_sending=True) as log:
        ((_, entry),) = log
    return entry


def from_avro(message):
    with schema_registry() as registry:
        write = registry.avro((SCHEMAS / "event.avsc").read_text())
        value = write({**message, "at": message["at"] * 1_000_000})
        return from_topic(value, schema_registry=registry.url)


READERS = {
    "native": lambda message, _: from_topic(message),
    "avro": lambda message, _: from_avro(message),
    "binary": lambda message, _: from_topic(message, mapping="cloudevents-binary"),
    "structured": lambda message, _: from_topic(
        {"data": message}, mapping="cloudevents-structured"
    ),
    "csv": lambda message, folder: from_file(folder, formats.table([message])),
    "jsonl": lambda message, folder: from_file(folder, json.dumps(message).encode()),
    "--set": lambda message, folder: from_file(folder, formats.table([message]), set="s"),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("field", ["set_id", "term_id"])
def test_naming_a_set_or_a_term_is_refused(tmp_path, name, field):
    error = READERS[name]({**MESSAGE, field: "x"}, tmp_path)
    assert error.reason == "invalid_field"
    assert str(error).startswith(field)
    assert "an erase removes all of a learner's sets" in str(error)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("blank", [None, ""])
def test_null_or_empty_names_nothing(tmp_path, name, blank):
    event = READERS[name]({**MESSAGE, "set_id": blank, "term_id": blank}, tmp_path)
    assert event == from_topic(MESSAGE)
    assert event.kind == ERASE


@pytest.mark.parametrize("set_rule", ['{ constant = "s" }', '{ from = "course", default = "s" }'])
def test_a_mappings_own_values_are_not_for_an_erase(tmp_path, set_rule):
    path = tmp_path / "m.toml"
    path.write_text(MAPPING.format(set_rule=set_rule))

    def mapped(**message):
        return from_topic({"learner": "ana", **message}, mapping=str(path))

    assert mapped(event="deleted").kind == ERASE
    assert mapped(event="deleted", course="", question="").kind == ERASE
    assert mapped(event="deleted", question=0).reason == "invalid_field"
    view = mapped(event="seen")
    assert (view.set_id, view.term_id) == ("s", "misc")
