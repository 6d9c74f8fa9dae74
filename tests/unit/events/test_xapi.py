import hashlib
import json

import pytest

from recallq.events.decode import Decoder
from recallq.events.event import QUESTION_TYPES, BadEventError
from recallq.settings import Settings
from tests.support.schemas import SCHEMAS
from tests.support.undecoded import record

DECODER = Decoder(Settings(mapping="xapi"))
STATEMENT = json.loads((SCHEMAS / "examples/formats/xapi.json").read_text())


def decode(**change):
    return DECODER.decode(record({**STATEMENT, **change}))


def sha1(text):
    return hashlib.sha1(text.encode()).hexdigest()


@pytest.mark.parametrize(
    "verb",
    [
        "http://adlnet.gov/expapi/verbs/answered",
        "http://adlnet.gov/expapi/verbs/responded",
        "https://w3id.org/xapi/acrossx/verbs/evaluated",
    ],
)
def test_verbs_of_answering(verb):
    event = decode(verb={"id": verb})
    assert event.term_id == "https://example.com/terms/perro"
    assert (event.event_id, event.at, event.score) == (STATEMENT["id"], 1_767_348_000_000_000, 1)


def test_other_verbs_are_skipped():
    assert decode(verb={"id": "http://adlnet.gov/expapi/verbs/attempted"}, result=None) is None


@pytest.mark.parametrize(
    ("actor", "hashed"),
    [
        ({"mbox": "mailto:ana@example.com"}, "mailto:ana@example.com"),
        ({"mbox_sha1sum": sha1("mailto:ana@example.com").upper()}, "mailto:ana@example.com"),
        ({"openid": "https://id.example/ana@example.com"}, "https://id.example/ana@example.com"),
        ({"account": {"homePage": "https://a.b", "name": "ana@a.b"}}, "https://a.b ana@a.b"),
    ],
)
def test_every_form_of_actor_is_hashed(actor, hashed):
    assert decode(actor=actor).user_id == sha1(hashed)


@pytest.mark.parametrize(
    ("result", "score"),
    [
        ({"success": False, "score": {"scaled": 0.4}}, 0),
        ({"score": {"scaled": 0.4}}, 0.4),
        ({"score": {"scaled": -0.5}}, 0),
    ],
)
def test_outcome(result, score):
    assert decode(result=result).score == score


@pytest.mark.parametrize(
    ("definition", "name", "choices"),
    [
        ({"interactionType": "choice", "choices": [{"id": "a"}] * 3}, "multiple_choice", 3),
        ({"interactionType": "true-false"}, "true_false", 0),
        ({"interactionType": "numeric"}, "written", 0),
        (None, "written", 0),
    ],
)
def test_question_type(definition, name, choices):
    event = decode(object={"id": "t", "definition": definition})
    assert (QUESTION_TYPES[event.question_type], event.choices) == (name, choices)


@pytest.mark.parametrize(
    ("parent", "set_id"), [({"id": "a"}, "a"), ([{"id": "a"}, {"id": "b"}], "a"), ([], "default")]
)
def test_the_parent_is_the_set(parent, set_id):
    assert decode(context={"contextActivities": {"parent": parent}}).set_id == set_id


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"verb": {"id": "http://adlnet.gov/expapi/verbs/voided"}}, "voided", "no learner or term"),
        ({"verb": None}, "missing_field", "verb.id"),
        ({"actor": {"objectType": "Group", "member": []}}, "missing_field", "actor"),
        ({"actor": {"mbox_sha1sum": "ana@example.com"}}, "invalid_field", "mbox_sha1sum"),
        ({"result": {"response": "perro"}}, "missing_field", "result.success"),
    ],
)
def test_refusals(change, reason, words):
    with pytest.raises(BadEventError, match=words) as caught:
        decode(**change)
    assert caught.value.reason == reason
    assert "@" not in str(caught.value)
