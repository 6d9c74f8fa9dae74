"""Disturbances on three brokers, most of which change what an offset means.

Each asserts what is particular to it, and leaves every server running.
"""

import os
import re
import signal
from contextlib import ExitStack, contextmanager

from tests.faults.acls import LEAST_RIGHTS, Rights
from tests.faults.brokers import BROKER_IDS
from tests.faults.faults import LOST_WRITES, terminate
from tests.faults.mirror import mirror

LOG_CHANGES = "recallq_log_changes_total"


def create_topics_while_a_broker_is_down(trial, brokers):
    """Call it before the trial starts. The topics must still get three copies."""
    down, *up = BROKER_IDS
    brokers.kill(down)
    brokers.wait_in_sync(up)
    _run_one_worker(trial)
    brokers.heal()
    partitions = [each for topic in trial.topics for each in trial.admin.partitions(topic)]
    assert {len(partition.isrs) for partition in partitions} == {3}


def kill_leader(trial, brokers):
    partition = trial.random.choice(trial.admin.partitions(trial.topics.events))
    kill_broker(trial, brokers, partition.leader)


def kill_broker(trial, brokers, number):
    """The workers go on without it, and take a plain change of leader for no more than that."""
    counts = {metric: trial.total(metric) for metric in (LOG_CHANGES, LOST_WRITES)}
    brokers.kill(number)
    trial.confirm_progress()
    brokers.heal()
    trial.confirm_progress()
    assert {metric: trial.total(metric) for metric in counts} == counts


@contextmanager
def running(trial):
    """Leaves the workers alone; an alternative to `frozen` and `stopped`."""
    yield


@contextmanager
def frozen(trial):
    for worker in trial.workers:
        os.kill(worker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in trial.workers:
            os.kill(worker.pid, signal.SIGCONT)


def stopped(trial):
    return trial.workers_stopped()


def unclean_election(brokers, trials, *, send_again=False):
    """A stale broker takes over, and each log grows past its commit with other records.

    `trials` maps each trial to `running`, `frozen` or `stopped`. Redis keeps the 300 answers that
    Kafka loses. With `send_again` they are published once more, so that Redis can be rebuilt.
    """
    stale, *others = BROKER_IDS
    with ExitStack() as pauses:
        for trial in trials:
            pauses.enter_context(trial.load.paused())
            trial.admin.configure(trial.topics.events, "unclean.leader.election.enable", "true")
        brokers.kill(stale)
        brokers.wait_in_sync(others)
        doomed = {trial: trial.load.produce(300) for trial in trials}
        for trial in trials:
            trial.drain()
        old_ends = {trial: trial.admin.ends(trial.topics.events) for trial in trials}

        with ExitStack() as absences:
            for trial, state in trials.items():
                absences.enter_context(state(trial))
            brokers.kill(*others)
            brokers.start(stale)
            for trial in trials:
                _grow_past(trial, old_ends[trial])
            brokers.heal()

        for trial in trials:
            trial.admin.configure(trial.topics.events, "unclean.leader.election.enable", "false")
            if send_again:
                trial.load.send_again(doomed[trial])


def recreate_topic_and_restore_backup(trial, redis, state):
    """The backup holds all of the old log and nothing of the new. `state` is that of the workers.

    One partition of the new log grows past its old end, and the others stay short of theirs.
    """
    events = trial.topics.events
    with trial.load.paused():
        trial.load.produce(600)
        trial.drain()
        redis.back_up()
        old_ends = trial.admin.ends(events)
        with state(trial):
            trial.admin.delete_topic(events)
            config = {"message.timestamp.type": "LogAppendTime"}
            trial.admin.create_topic(events, len(old_ends), config)
            trial.load.connect(trial.settings.kafka)
            trial.load.produce(400)
            trial.load.produce(old_ends[events, 0], partition=0)
            trial.load.flush()
        trial.confirm_progress()
        trial.drain()
        with trial.checker() as checker:
            checker.check_answers()
        redis.restore_backup()


def switch_to_mirror_and_restore_backup(trial, redis, target, *, shift, with_metadata):
    """The workers move to the Kafka at `target`, whose offsets are "higher" or "lower".

    The backup lacks 300 answers that the translated commits count as done. Another 300 are still
    to do, so that the backup's offsets exist in the mirror too, where they mean other records.
    """
    events = trial.topics.events
    with trial.load.paused():
        trial.load.produce(600)
        trial.drain()
        redis.back_up()
        if shift == "lower":
            halfway = {key: end // 2 for key, end in trial.admin.ends(events).items()}
            trial.admin.delete_records(halfway)
        trial.load.produce(250)
        trial.confirm_progress()
        with trial.workers_stopped():
            trial.load.produce(300)
            trial.load.flush()
            repeats = 200 if shift == "higher" else 0
            mirror(trial.settings, target, repeats=repeats, with_metadata=with_metadata)
            trial.switch_kafka(target)
            redis.restore_backup()


def limit_workers_to_least_rights(trial, brokers):
    """Call it before the trial starts. A worker with every right first creates the topics."""
    _run_one_worker(trial)
    Rights(brokers, trial.settings, "worker").grant(LEAST_RIGHTS["worker"])
    trial.worker_settings |= brokers.login("worker")


def revoke_and_grant(trial, brokers, resource):
    """Workers with their least rights lose those on one resource for a while."""
    rights = Rights(brokers, trial.settings, "worker")
    revoked = {resource: LEAST_RIGHTS["worker"][resource]}
    logged = [len(worker.output()) for worker in trial.workers]
    rights.revoke(revoked)
    # A backlog is taken piece by piece, so a refusal can come with a batch half taken.
    trial.load.produce(3000)
    trial.load.flush()
    trial.wait_for(lambda: any(map(_has_been_refused, trial.workers, logged)))
    if resource == "sets":  # The group goes on without a topic that it cannot see.
        trial.wait_for(lambda: all("Describe on" in w.get("/readyz")[1] for w in trial.workers))
    rights.grant(revoked)
    trial.confirm_progress()


def _has_been_refused(worker, since):
    return re.search(r"lacks the ACL (Read|Describe) on", worker.output()[since:])


def _run_one_worker(trial):
    trial.add_workers(1)
    trial.wait_ready()
    terminate(trial.workers.pop())


def _grow_past(trial, old_ends):
    events = trial.topics.events
    ends = trial.admin.ends(events)
    assert sum(old_ends.values()) - sum(ends.values()) >= 300, "The election lost nothing"
    trial.load.connect(trial.settings.kafka)
    for (topic, partition), old_end in old_ends.items():
        trial.load.produce(old_end - ends[topic, partition] + 30, partition=partition)
    trial.load.flush()
