"""The checker can fail, and the suite stands outside the product."""

import json
import math
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.faults.checker import check, layout
from tests.faults.load import SETS
from tests.faults.topologies import connect
from tests.faults.trial import Trial

FAULTS = Path(__file__).parent
ROOT = FAULTS.parent.parent
USER, SET = "u0", SETS[0]


def product_modules_loaded_by(folder):
    """What a new interpreter holds of recallq after importing every module in `folder`."""
    paths = [path.relative_to(ROOT).with_suffix("") for path in folder.rglob("*.py")]
    imports = ", ".join(".".join(path.parts) for path in paths)
    script = f"import sys, {imports}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    return {name for name in loaded if name.split(".")[0] == "recallq"}


def test_the_checker_imports_nothing_of_the_product():
    assert product_modules_loaded_by(FAULTS / "checker") == set()


def test_the_suite_imports_only_the_settings_and_the_launchers_of_servers():
    launchers = {"cache", "kafka_install", "kafka_server", "process", "redis_server"}
    allowed = {"recallq", "recallq.errors", "recallq.settings", "recallq.dev"}
    allowed |= {f"recallq.dev.{name}" for name in launchers}
    assert product_modules_loaded_by(FAULTS) == allowed


@pytest.fixture(scope="module")
def trial(tmp_path_factory, kafka, redis_url):
    """A trial that has passed, and whose Redis no worker changes any more."""
    with Trial(tmp_path_factory.mktemp("trial"), kafka, redis_url, rate=0) as trial:
        trial.load.produce(300, user=USER)
        trial.verify()
    return trial


@pytest.fixture
def redis(redis_url):
    with connect(redis_url) as client:
        yield client


@contextmanager
def refused(trial, problem):
    """Gives a checker, which must find `problem`."""
    with trial.checker() as checker, pytest.raises(AssertionError, match=problem):
        yield checker


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda answers: [*answers, answers[0]._replace(event_id="lost")], "lacks 1 of"),
        (lambda answers: answers[1:], "holds 1 events too many"),
        (lambda answers: [answers[0]._replace(at=answers[0].at + 1), *answers[1:]], "lacks 1 of"),
        (lambda answers: [], "missing or stray"),
    ],
    ids=["lost", "extra", "misdated", "not erased"],
)
def test_it_finds_a_wrong_answer(trial, monkeypatch, change, problem):
    monkeypatch.setitem(trial.load.answers, USER, change(trial.load.answers[USER]))
    with refused(trial, problem) as checker:
        checker.check_answers()


def test_it_finds_an_answer_that_is_stored_twice(trial, monkeypatch):
    read = layout.stored_events
    monkeypatch.setattr(layout, "stored_events", lambda *deck: read(*deck) + read(*deck)[:1])
    with refused(trial, "holds 1 events too many") as checker:
        checker.check_answers()


def test_it_finds_an_old_definition(trial, monkeypatch):
    monkeypatch.setitem(trial.load.definitions, SET, ["t0"])
    with refused(trial, "has the terms") as checker:
        checker.check_answers()


def test_it_finds_a_card_that_was_folded_wrongly(trial, monkeypatch):
    (export,) = trial.exports([USER])
    *earlier, last = sorted(trial.load.answers[USER])
    monkeypatch.setitem(
        trial.load.answers, USER, [*earlier, last._replace(correct=not last.correct)]
    )
    with refused(trial, f"The recall of {last.direction}:{last.term_id} is") as checker:
        checker.check_export(export)


@pytest.fixture
def scored(trial, redis, monkeypatch):
    """The user's queue and status, with the checker's clock stopped at when they were scored."""
    prefix = f"{trial.settings.namespace}:{{{USER}}}"
    keys = {kind: f"{prefix}:{kind}:{SET}" for kind in ("queue", "status")}
    saved = {key: redis.dump(key) for key in keys.values()}
    status = json.loads(redis.get(keys["status"]))
    clock = SimpleNamespace(
        time=lambda: status["scored_at"] / 1000 + 0.001, monotonic=time.monotonic
    )
    monkeypatch.setattr(check, "time", clock)
    monkeypatch.setitem(trial.load.answers, USER, answers_in_set(trial))
    with trial.checker() as checker:
        checker.check_queues([USER], patience=0)
    yield SimpleNamespace(**keys)
    for key, value in saved.items():
        redis.restore(key, 0, value, replace=True)


def answers_in_set(trial):
    return [answer for answer in trial.load.answers[USER] if answer.set_id == SET]


def test_it_finds_a_wrong_score(trial, redis, scored):
    (weakest,) = redis.zrange(scored.queue, 0, 0)
    redis.zincrby(scored.queue, -0.05, weakest)
    with refused(trial, "scores") as checker:
        checker.check_queues([USER], patience=0)


def test_it_finds_a_missing_card(trial, redis, scored):
    redis.zpopmin(scored.queue)
    with refused(trial, "has room, but lacks") as checker:
        checker.check_queues([USER], patience=0)


def test_it_finds_a_resting_term(trial, redis, scored):
    just_asked = max(answers_in_set(trial))
    redis.zadd(scored.queue, {f"forward:{just_asked.term_id}": 0})
    with refused(trial, "not eligible") as checker:
        checker.check_queues([USER], patience=0)


def test_it_finds_a_wrong_status(trial, redis, scored):
    status = json.loads(redis.get(scored.status))
    redis.set(scored.status, json.dumps(status | {"mastered": status["mastered"] + 1}))
    with refused(trial, "The status has") as checker:
        checker.check_queues([USER], patience=0)


@pytest.mark.usefixtures("scored")
@pytest.mark.parametrize(
    ("schedule", "problem"),
    [({}, "No refresh"), ({(USER, SET): math.inf}, "scores")],
    ids=["never", "too late"],
)
def test_it_finds_a_queue_that_will_go_stale(trial, monkeypatch, schedule, problem):
    monkeypatch.setattr(layout, "refresh_times", lambda *_: schedule)
    with refused(trial, problem) as checker:
        checker.check_queues([USER], patience=0)
