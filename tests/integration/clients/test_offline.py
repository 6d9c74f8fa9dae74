"""The exported JavaScript under Node, against what the Python code makes of the same events."""

import asyncio
import json
import random
import subprocess
import time

import pytest
from click.testing import CliRunner
from pydantic_core import to_jsonable_python

from recallq.cli.main import main
from recallq.events.event import OPEN, TermSet
from recallq.events.writing import event_fields
from recallq.models.registry import load_model
from tests.support.docs import code_blocks
from tests.support.events import START, answer, microseconds, random_log
from tests.support.node import run_node
from tests.support.servers import tool

YEAR = 365 * 86400
PREDICT = """
const { predict } = await import("./model.mjs");
output(input.map((args) => predict(...args)));
"""


def export_model(path, *flags):
    result = CliRunner().invoke(main, ["export-model", "-o", str(path), *map(str, flags)])
    assert result.exit_code == 0, result.output


def recalls(cards):
    return {(card["term_id"], card["direction"]): card["recall"] for card in cards}


def random_model_file(rng, name, folder):
    """No weight is zero, so that no feature can be wrong unnoticed."""
    weights = {
        weight: rng.uniform(
            max(each.low, min(each.high, 0) - 0.3), min(each.high, max(each.low, 0) + 0.3)
        )
        for weight, each in load_model(name).assumptions.items()
    }
    fields = {"model": name, "weights": weights}
    if name == "adaptive":
        terms = [*(f"t{number}" for number in range(40)), "__proto__", "</script>"]
        fields["terms"] = {"s": {term: [rng.uniform(-9, 9), 5] for term in terms}}
    path = folder / "model.json"
    path.write_text(json.dumps(fields))
    return str(path)


def varied_log(rng, user, count, terms, span):
    """With grades, partial scores, every question type and times in odd microseconds."""
    events = random_log(rng, count, users=[user], terms=terms, span=span)
    for number in range(count // 2):
        term = rng.choice(["t0", "t1", "__proto__", "</script>"])
        grade = rng.randint(1, 4)
        content = rng.choice(
            [
                {"grade": grade, "score": float(grade > 1)},
                {"score": rng.random(), "trials": rng.randint(1, 9)},
                {"question_type": rng.randrange(4), "direction": rng.randrange(2)},
            ]
        )
        events.append(answer(term, span ** rng.random(), number % 3, user=user, **content))
    rng.shuffle(events)
    return [event for event in events if event.kind != OPEN]


@pytest.mark.parametrize("has_set", [False, True])
@pytest.mark.parametrize("name", ["adaptive", "quizlet"])
async def test_it_predicts_what_the_worker_does_once_it_has_the_answers(
    rig, tmp_path, name, has_set
):
    rng = random.Random(f"{name}{has_set}")
    model = random_model_file(rng, name, tmp_path)
    engine, settings = rig.engine(model, learn=False), {"model": model, "learn": False}
    if has_set:
        await rig.define(engine, "s", TermSet("s", ("t0", "t1", "t2", "never"), (0, 1)))
    export_model(tmp_path / "model.mjs", "--model", model)
    calls, expected = [], []
    for user, (count, terms, span) in enumerate([(30, 30, 600), (80, 6, 10**6), (500, 2, 10**8)]):
        log, user = varied_log(rng, str(user), count, terms, span), str(user)
        await rig.apply(engine, log[: len(log) // 2])
        (deck,) = (await rig.export(user, **settings))["decks"]
        offline = log[len(log) // 3 :]  # late ones, and some that the deck has
        await rig.apply(engine, offline)
        for rig.seconds in (span / 2, span + 1, span + 5000, span + YEAR, span + 100 * YEAR):
            calls.append([deck, [event_fields(event) for event in offline], rig.now()])
            expected.append(await rig.cards(user, **settings))
    predicted = run_node(tmp_path, PREDICT, to_jsonable_python(calls))
    for theirs, ours in zip(predicted, expected, strict=True):
        assert recalls(theirs) == pytest.approx(recalls(ours), abs=1e-9)
        in_set = [card for card in ours if card["held_because"] != "not in the set"]
        assert recalls(card for card in theirs if card["in_set"]).keys() == recalls(in_set).keys()


async def test_it_takes_what_the_workers_have_learned(rig, tmp_path):
    engine = rig.engine("adaptive")
    await rig.settle(engine)
    users = [f"u{number}" for number in range(40)]
    await rig.apply(engine, random_log(random.Random(1), 3000, users=users))
    await rig.settle(engine, 60)
    await rig.settle(engine, 60)
    (deck,) = (await rig.export("u0"))["decks"]
    assert deck["ability"]

    def predicted(*flags):
        export_model(tmp_path / "model.mjs", *flags)
        return recalls(run_node(tmp_path, PREDICT, to_jsonable_python([[deck, [], rig.now()]]))[0])

    live = "--redis", rig.base["redis"], "--namespace", rig.base["namespace"]
    expected = pytest.approx(recalls(deck["cards"]), abs=1e-9)
    assert await asyncio.to_thread(predicted, *live) == expected
    assert predicted() != expected


def test_times_in_every_form_agree_and_bad_events_throw(tmp_path):
    export_model(tmp_path / "model.mjs")
    source = """
    const { predict } = await import("./model.mjs");
    const deck = { set_id: "s", set: null, ability: 0, answers: [], other_events: [], cards: [] };
    const good = { event_id: 1, term_id: 7, correct: true, answered_at: 1.7e9 };
    const attempt = (change) => {
      try { return predict(deck, [{ ...good, ...change }], 1.8e9); }
      catch (error) { return error.name; }
    };
    input[0].push({}, { answered_at: new Date(1.7e12) });
    output(input.map((changes) => changes.map(attempt)));
    """
    same = [{"answered_at": at} for at in (1.7e12, "2023-11-14T23:13:20+01:00")]
    bad = [{"answered_at": at} for at in ("2023-11-14T22:13:20", "soon", None)]
    bad += [{"correct": None}, {"score": 2}, {"direction": "up"}, {"term_id": None}]
    accepted, refused = run_node(tmp_path, source, [same, bad])
    assert accepted[0][0]["term_id"] == "7"
    assert accepted == [accepted[0]] * 4
    assert refused == ["TypeError"] * len(bad)


def test_the_declarations_accept_the_docs_and_refuse_a_mistake(examples):
    export_model(examples / "typed.js")
    (examples / "use.ts").write_text("""
    import { predict, type Deck } from "./typed.js";
    declare const deck: Deck;
    const answer = { event_id: "9c1d", term_id: "perro", correct: false, answered_at: new Date() };
    export const recall: number = predict(deck, [answer], "2027-01-02T10:00:00Z")[0].recall;
    // @ts-expect-error
    predict(deck, [{ ...answer, direction: "sideways" }]);
    """)
    flags = "--noEmit", "--strict", "--module", "nodenext", "--lib", "es5"
    command = [tool("node", "nodejs"), "node_modules/typescript/bin/tsc", *flags, "use.ts"]
    done = subprocess.run(command, cwd=examples, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "ebisu"], "Only adaptive and quizlet"),
        (["-o", "model.json"], "must end in .mjs or .js"),
        (["-o", "missing/model.mjs"], "Cannot write"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["export-model", *flags])
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert message in result.output
    assert list(tmp_path.iterdir()) == []


async def test_exported_ebisu_state_works_in_ebisu_js(rig, examples):
    engine, rng = rig.engine("ebisu"), random.Random(2)
    terms = [f"t{number}" for number in range(8)]
    days = [(term, rng.uniform(-20, -1)) for term in terms * 3]
    rig.seconds = time.time() - START
    events = [answer(term, rig.seconds + day * 86400, rng.random() < 0.7) for term, day in days]
    await rig.apply(engine, events)
    exported = await rig.export(model="ebisu")
    (examples / "ana.json").write_text(json.dumps(to_jsonable_python(exported)))
    await rig.apply(engine, [answer(term, rig.seconds) for term in terms])
    halflives = {c["term_id"]: c["state"]["model"][2] for c in await rig.cards(model="ebisu")}

    frozen = f"Date.now = () => {microseconds(rig.seconds) / 1000};"
    command = [tool("node", "nodejs"), "--input-type=module"]
    source = frozen + code_blocks("offline.md", "js")[1]
    lines = subprocess.check_output(command, input=source, cwd=examples, text=True).splitlines()
    for line, card in zip(lines, exported["decks"][0]["cards"], strict=True):
        term, recall, halflife = line.split()
        assert float(recall) == pytest.approx(card["recall"], abs=1e-6)
        assert float(halflife) == pytest.approx(halflives[term], rel=1e-3)
