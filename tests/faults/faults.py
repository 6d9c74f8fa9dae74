"""The disturbances. Each asserts what is particular to it, and leaves every server running."""

import os
import signal
import time

from recallq.dev.process import HOST
from tests.faults.load import SETS, TERMS
from tests.faults.topologies import command, is_primary
from tests.support.servers import wait_until

LOST_WRITES = "recallq_lost_writes_total"


def scale(trial, replicas):
    """Replicas that leave get SIGTERM. All that stay must get work."""
    trial.add_workers(replicas - len(trial.workers))
    while len(trial.workers) > replicas:
        terminate(trial.workers.pop(trial.random.randrange(len(trial.workers))))
    trial.wait_ready()
    for worker in trial.workers:
        _wait_for_work(trial, worker)


def terminate(worker):
    os.kill(worker.pid, signal.SIGTERM)
    assert worker.wait(10) == 0, worker.output()


def kill_worker(trial):
    worker = trial.random.choice(trial.workers)
    _wait_for_work(trial, worker)
    worker.kill()
    worker.start()


def freeze_worker(trial):
    """Until the others have all of its partitions and have moved on. Needs two workers."""
    frozen = trial.workers.pop(trial.random.randrange(len(trial.workers)))
    rebalances = frozen.metric("recallq_rebalances_total")
    os.kill(frozen.pid, signal.SIGSTOP)
    try:
        trial.confirm_progress()
    finally:
        os.kill(frozen.pid, signal.SIGCONT)
        trial.workers.append(frozen)
    trial.wait_for(lambda: frozen.metric("recallq_rebalances_total") > rebalances)
    _wait_for_work(trial, frozen)


def restart_broker(trial, broker):
    broker.kill()
    _wait_unready(trial, "kafka")
    broker.start()


def add_partitions(trial):
    count = _partitions(trial) + 2
    trial.admin.add_partitions(trial.topics.events, count)
    trial.wait_for(lambda: trial.total("recallq_assigned_partitions") == count)
    producer = trial.load.producer()
    trial.load.produce(20, producer, partition=count - 1)
    trial.load.flush(producer)


def transactions(trial):
    producer = trial.load.producer(transactional_id=trial.settings.namespace)
    producer.init_transactions(60)
    for commit in (True, False, True, False):
        producer.begin_transaction()
        trial.load.produce(100, producer, counts=commit)
        trial.load.flush(producer)  # or an abort would drop them before they reach the log
        producer.commit_transaction(60) if commit else producer.abort_transaction(60)


def compressed_batches(trial):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        producer = trial.load.producer(compression_type=codec, linger_ms=1000)
        trial.load.produce(300, producer)
        trial.load.flush(producer)


def scatter_one_user(trial):
    producer = trial.load.producer()
    for partition in list(range(_partitions(trial))) * 5:
        trial.load.produce(10, producer, user="u0", partition=partition)
        trial.load.flush(producer)


def edit_and_erase(trial):
    trial.load.define(trial.random.sample(TERMS, 20))
    trial.load.erase_both_ways()


def redis_down(trial, redis, seconds):
    """Every node stops, and comes back with its data."""
    for node in redis.nodes:
        command(node, "CONFIG", "SET", "save", "3600 1")  # so that it saves as it stops
    for node in redis.nodes:
        node.stop()
    _wait_unready(trial, "redis")
    before = [worker.metric("process_resident_memory_bytes") for worker in trial.workers]
    time.sleep(seconds)
    _wait_unready(trial, "redis")
    for worker, memory in zip(trial.workers, before, strict=True):
        assert worker.metric("process_resident_memory_bytes") < memory + 64 * 2**20
    for node in redis.nodes:
        node.start()


def out_of_memory(trial, redis):
    node = trial.random.choice(redis.primaries())
    command(node, "CONFIG", "SET", "maxmemory", 1)
    _wait_unready(trial, "redis")
    command(node, "CONFIG", "SET", "maxmemory", 0)


def flush_scripts(trial, redis):
    for node in redis.primaries():
        command(node, "SCRIPT", "FLUSH")


def drop_connections(trial, redis):
    for node in redis.primaries():
        command(node, "CLIENT", "KILL", "TYPE", "normal")


def flush_one_primary(trial, redis):
    before = trial.total(LOST_WRITES)
    command(trial.random.choice(redis.primaries()), "FLUSHALL")
    trial.wait_for(lambda: trial.total(LOST_WRITES) > before)


def restart_from_old_snapshot(trial, redis):
    before = trial.total(LOST_WRITES)
    redis.back_up()
    edit_and_erase(trial)
    trial.confirm_progress()
    redis.restore_backup()
    trial.wait_for(lambda: trial.total(LOST_WRITES) > before)


def fail_over_to_lagging_replica(trial, redis):
    primary, before = trial.random.choice(redis.primaries()), trial.total(LOST_WRITES)
    replica = redis.replica_of(primary)
    command(replica, "CONFIG", "SET", "masterauth", "wrong")  # keeps it from reconnecting
    command(primary, "CLIENT", "KILL", "TYPE", "replica")
    edit_and_erase(trial)
    trial.confirm_progress()
    primary.kill()
    wait_until(lambda: is_primary(replica))
    command(replica, "CONFIG", "SET", "masterauth", "")
    trial.wait_for(lambda: trial.total(LOST_WRITES) > before)
    redis.rejoin(primary, replica)


def reshard(trial, redis):
    source, target = trial.random.sample(redis.primaries(), 2)
    redis.move_slots(source, target, 300)


def move_one_slot_slowly(trial, redis):
    """A learner answers at each stage of their slot's migration, and their queue never vanishes."""
    queue = f"{trial.settings.namespace}:{{u0}}:queue:{SETS[0]}"

    def study():
        trial.load.produce(40, user="u0")
        trial.confirm_progress()

    study()
    redis.wait_until_agreed()
    slot = command(redis.nodes[0], "CLUSTER", "KEYSLOT", queue)
    target, *_, source = sorted(
        redis.primaries(), key=lambda node: command(node, "CLUSTER", "COUNTKEYSINSLOT", slot)
    )
    source_id, target_id = (command(node, "CLUSTER", "MYID") for node in (source, target))
    command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    before = command(source, "ZRANGE", queue, 0, -1, "WITHSCORES")
    trial.load.produce(40, user="u0")
    trial.wait_for(lambda: command(source, "ZRANGE", queue, 0, -1, "WITHSCORES") != before)
    keys = command(source, "CLUSTER", "GETKEYSINSLOT", slot, 100)
    assert queue in keys
    command(source, "MIGRATE", HOST, target.port, "", 0, 5000, "KEYS", *keys)
    study()
    for node in (target, source):
        command(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)


def _partitions(trial):
    return len(trial.admin.partitions(trial.topics.events))


def _wait_for_work(trial, worker):
    def handled():
        return sum(map(worker.metric, ("recallq_events_applied_total", "recallq_duplicates_total")))

    before = handled()
    trial.wait_for(lambda: handled() > before)


def _wait_unready(trial, dependency):
    def is_waiting(worker):
        assert worker.get("/healthz")[0] == 200
        is_down = worker.metric("recallq_dependency_up", dependency=dependency) == 0
        return is_down and not worker.ready()

    trial.wait_for(lambda: all(map(is_waiting, trial.workers)))
