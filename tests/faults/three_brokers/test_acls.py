"""Kafka's StandardAuthorizer: each command with its least rights, and with fewer."""

import json

import pytest

from tests.faults import log_faults
from tests.faults.acls import LEAST_RIGHTS, Rights
from tests.faults.faults import terminate
from tests.faults.load import SETS
from tests.faults.trial import Trial
from tests.support.records import output, produce, read_topic, recallq, refusal

ANSWER = {"event_id": "1", "user_id": "ana", "set_id": "s", "term_id": "t", "correct": True}


@pytest.fixture(scope="module")
def trial(tmp_path_factory, cluster, redis_url):
    """A worker that has its least rights, and has refused one event and one set."""
    cluster.heal()
    folder = tmp_path_factory.mktemp("acls")
    trial = Trial(folder, cluster.bootstrap, redis_url, rate=0)
    log_faults.limit_workers_to_least_rights(trial, cluster)
    with trial:
        trial.verify()
        produce(trial.settings, trial.topics.events, [{"value": "not JSON"}])
        produce(trial.settings, trial.topics.sets, [{"key": "bad", "value": {"terms": 1}}])
        trial.drain()
        yield trial


@pytest.fixture
def operator(trial, brokers):
    """Grants the given rights until the test ends, and returns the settings that use them."""
    rights = Rights(brokers, trial.settings, "operator")
    granted = []

    def with_rights(least):
        rights.grant(least)
        granted.append(least)
        return brokers.login("operator")

    yield with_rights
    for least in granted:
        rights.revoke(least)


def test_the_worker_applies_and_refuses_records(trial):
    assert len(read_topic(trial.settings, trial.topics.dead_letters)) >= 2
    assert trial.total("recallq_unsafe_topics") == 0


def test_send(trial, operator, tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps(ANSWER))
    output(trial.settings, "send", tmp_path / "log.jsonl", **operator(LEAST_RIGHTS["send"]))
    trial.drain()
    (export,) = trial.exports(["ana"])
    assert [len(deck["answers"]) for deck in export["decks"]] == [1]


def test_erase(trial, operator):
    (before,) = trial.exports(["u0"])
    assert {deck["set_id"] for deck in before["decks"]} == set(SETS)
    output(trial.settings, "erase", "u0", **operator(LEAST_RIGHTS["erase"]))
    (after,) = trial.exports(["u0"])
    assert after["decks"] == []


def test_status(trial, operator):
    trial.drain()
    login = operator(LEAST_RIGHTS["status"])
    status = json.loads(output(trial.settings, "status", "--json", **login))
    assert status["lag"] == 0
    assert status["topic_problems"] == []
    assert status["partitions"] == trial.status()["partitions"]


def test_dead_letters_list(trial, operator):
    login = operator(LEAST_RIGHTS["dead-letters list"])
    listed = json.loads(output(trial.settings, "dead-letters", "list", "--json", **login))
    assert listed["total"] == 2


def test_dead_letters_replay(trial, operator):
    login = operator(LEAST_RIGHTS["dead-letters replay"])
    assert output(trial.settings, "dead-letters", "replay", **login) == "Replayed 2\n"


@pytest.mark.parametrize("command", ["status", "dead-letters list"])
def test_without_describe_a_command_fails_in_one_line(trial, brokers, command):
    line = refusal(trial.settings, *command.split(), **brokers.login("operator"))
    assert "ACL Describe" in line


def test_status_needs_read_once_a_leader_has_changed(tmp_path, brokers, redis_url):
    with Trial(tmp_path, brokers.bootstrap, redis_url, rate=0) as trial:
        # A worker that takes over notes at once which record `status` is to look for.
        terminate(trial.workers.pop())
        trial.add_workers(1)
        trial.confirm_progress()
        terminate(trial.workers.pop())
    rights, login = Rights(brokers, trial.settings, "operator"), brokers.login("operator")
    rights.grant(LEAST_RIGHTS["status"])
    brokers.kill(1)
    brokers.wait_in_sync([2, 3])
    assert "ACL Read" in refusal(trial.settings, "status", **login)
    brokers.heal()
    rights.grant({"events": ["READ"], "sets": ["READ"]})
    assert json.loads(output(trial.settings, "status", "--json", **login))["losses"] == []


def test_a_sets_topic_that_deletes_and_cannot_be_mended(tmp_path, brokers, redis_url):
    trial = Trial(tmp_path, brokers.bootstrap, redis_url, rate=0)
    log_faults.limit_workers_to_least_rights(trial, brokers)
    trial.admin.configure(trial.topics.sets, "cleanup.policy", "delete")
    trial.admin.configure(trial.topics.sets, "retention.ms", str(7 * 86_400_000))
    brokers.wait_for_metadata()
    with trial:
        trial.wait_for(lambda: trial.total("recallq_unsafe_topics") == 1)
        done = recallq(trial.settings, "status")
    assert done.returncode == 1
    assert f"{trial.topics.sets} deletes old records" in done.stdout + done.stderr


@pytest.mark.parametrize("resource", ["events", "sets", "group"])
def test_rights_are_revoked_and_granted_again_under_load(tmp_path, brokers, redis_url, resource):
    trial = Trial(tmp_path, brokers.bootstrap, redis_url)
    log_faults.limit_workers_to_least_rights(trial, brokers)
    with trial:
        log_faults.revoke_and_grant(trial, brokers, resource)
        trial.verify()
