"""explain, export, erase and save-model, against a real worker."""

import json
import time

from redis import Redis

from recallq.dev.process import free_port
from recallq.models.registry import load_model
from recallq.store.keys import FORMAT_VERSION
from tests.support.records import output, produce, recallq
from tests.support.servers import wait_until
from tests.support.worker import Worker, wait_drained

USER = "ana-maría"


def send(settings, *answers, ahead_ms=0):
    """Each answer is a term and whether it was right."""
    stamp = time.time_ns() // 1_000_000 + ahead_ms
    records = []
    for place, (term, correct) in enumerate(answers):
        at = stamp - len(answers) + place
        answer = {"user_id": USER, "set_id": "s", "term_id": term, "correct": correct}
        records.append({"key": USER, "timestamp": at, "value": answer | {"answered_at": at}})
    produce(settings, settings.topics.events, records)


def test_a_learner_is_explained_exported_and_erased_for_good(settings, tmp_path):
    redis = Redis.from_url(settings.redis_url())

    def keys():
        return sorted(redis.scan_iter(f"{settings.namespace}:{{{USER}}}:*", 10_000))

    with Worker(settings, tmp_path, model="bkt") as worker:
        send(settings, ("perro", False), ("perro", True), ("gato\x1b[2J", True))
        send(settings, ("sol", True), ahead_ms=30_000)  # from a producer whose clock is fast
        wait_drained(settings, worker)

        explained = json.loads(output(settings, "explain", USER, "s", "--json"))
        assert explained["model"] == "bkt"
        assert {
            card["term_id"]: (card["answers"], card["eligible"]) for card in explained["cards"]
        } == {
            "perro": (2, True),
            "gato\x1b[2J": (1, False),
            "sol": (1, False),
        }
        assert "gato\\x1b[2J" in output(settings, "explain", USER, "s")
        (deck,) = json.loads(output(settings, "export", USER))["decks"]
        assert [answer["correct"] for answer in deck["answers"]] == [False, True, True, True]

        output(settings, "erase", USER)
        assert keys() == [f"{settings.namespace}:{{{USER}}}:learner".encode()]

        redis.delete(*keys(), *redis.scan_iter(f"{settings.namespace}:checkpoints:*", 10_000))
        wait_until(lambda: worker.metric("recallq_lost_writes_total"))
        wait_drained(settings, worker)
        rebuilt = json.loads(output(settings, "export", USER))
        assert (rebuilt["decks"], rebuilt["erased_until"] is None) == ([], False)


def test_save_model_writes_what_the_worker_has_learned(settings, tmp_path):
    path = str(tmp_path / "live.json")
    assert "No worker has run" in recallq(settings, "save-model", "-o", path).stderr

    def saved():
        output(settings, "save-model", "-o", path)
        return load_model(path).terms.get("s")

    with Worker(settings, tmp_path):
        send(settings, ("perro", False))
        assert list(wait_until(saved)) == ["perro"]


def test_a_newer_stored_format_is_neither_read_nor_erased(settings):
    Redis.from_url(settings.redis_url()).set(f"{settings.namespace}:format", FORMAT_VERSION + 1)
    for command in "explain", "erase":
        done = recallq(settings, command, USER)
        assert (done.returncode, "upgrade it" in done.stderr) == (1, True)


def test_status_gives_the_lag_but_fails_while_redis_is_away(settings):
    done = recallq(settings, "status", "--json", redis=f"redis://127.0.0.1:{free_port()}")
    assert (done.returncode, json.loads(done.stdout)["redis"]) == (1, "unreachable")
