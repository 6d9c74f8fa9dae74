"""The exported JavaScript counts the same events as the worker where they name their sources."""

import random
import uuid
from collections import defaultdict

import numpy as np
import pytest
from pydantic_core import to_json, to_jsonable_python

from recallq.client.offline import javascript_module
from recallq.deck.identity import standing
from recallq.events.decode import event_from_json
from recallq.events.writing import event_fields
from recallq.models.adaptive import Adaptive
from recallq.models.answers import as_answers, recall_at
from recallq.models.protocol import Asking
from tests.support.events import START, answer, random_log, undo, view, with_sources
from tests.support.node import run_node

MODEL = Adaptive()
NOW = START + 6000
PREDICT = """
const { predict } = await import("./model.mjs");
const deck = { set_id: "s", set: null, ability: 0, answers: [], other_events: [], cards: [] };
output(input.logs.map((events) => predict(deck, events, input.now)));
"""


def python_recalls(messages):
    by_term = defaultdict(list)
    for event in standing(event_from_json(to_json(each), None) for each in messages):
        by_term[event.term_id].append(event)

    recalls = {}
    for term, events in by_term.items():
        state = MODEL.initial([term])
        MODEL.fold(state, as_answers(events), np.zeros(len(events), int))
        for direction in {event.direction for event in events}:
            recalls[term, direction] = recall_at(MODEL, state, Asking(direction), NOW).item()
    return recalls


def assert_both_agree(folder, logs):
    logs = [[event_fields(event) for event in log] for log in logs]
    (folder / "model.mjs").write_text(javascript_module(MODEL))
    predicted = run_node(folder, PREDICT, to_jsonable_python({"logs": logs, "now": NOW}))
    for cards, messages in zip(predicted, logs, strict=True):
        recalls = {(c["term_id"], c["direction"] == "reverse"): c["recall"] for c in cards}
        assert recalls == pytest.approx(python_recalls(messages), abs=1e-9)


def test_random_logs_whose_ids_collide_across_sources(tmp_path):
    rng = random.Random(0)
    logs = [with_sources(rng, random_log(rng, 40, terms=3)) for _ in range(200)]
    assert_both_agree(tmp_path, logs)


def test_a_uuid_is_one_id_whatever_its_source(tmp_path):
    event_id = str(uuid.UUID(int=2**100))
    web = answer("t", 0, event_id=event_id, source="/web")
    ios = answer("t", 60, event_id=event_id, source="/ios")
    assert_both_agree(tmp_path, [[web, ios], [web, ios, undo(ios, 90), answer("t", 120)]])


def test_an_id_copied_from_two_sources_goes_to_that_of_the_answer(tmp_path):
    shown = view("t", 0)._replace(event_id="1")
    answered = answer("t", 600, event_id="1")
    originals = [shown._replace(source="/web"), answered._replace(source="/ios")]
    rival = answer("t", 300, right=False, event_id="1")
    assert_both_agree(tmp_path, [[shown, answered, rival, *originals]])
