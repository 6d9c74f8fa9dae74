import pytest

from tests.faults import faults
from tests.faults.proxy import LossyProxy
from tests.faults.topologies import Cluster, Replicated, Single, command
from tests.faults.trial import Trial
from tests.support.servers import REDIS_BUILDS


def survive(trial, redis, *disturbances):
    for fault in disturbances:
        fault(trial, redis)
        trial.confirm_progress()


@pytest.mark.parametrize("build", REDIS_BUILDS)
def test_redis_refuses_and_forgets(tmp_path, kafka, build):
    with Single(tmp_path, build) as redis, Trial(tmp_path, kafka, redis.url) as trial:
        survive(trial, redis, faults.flush_scripts, faults.out_of_memory)
        assert trial.total(faults.LOST_WRITES) == 0
        survive(trial, redis, faults.flush_one_primary, faults.restart_from_old_snapshot)
        trial.verify()
        assert trial.total(faults.LOST_WRITES) == 2


def test_redis_is_down_for_longer_than_the_poll_interval(tmp_path, kafka):
    with (
        Single(tmp_path) as redis,
        Trial(tmp_path, kafka, redis.url, worker_settings={"kafka_session_seconds": 1}) as trial,
    ):
        faults.redis_down(trial, redis, seconds=11)
        trial.confirm_progress()
        assert trial.total("recallq_rebalances_total") > 1  # it left the group, and came back
        trial.verify()

        redis.nodes[0].kill()
        trial.wait_for(lambda: not trial.workers[0].ready())
        faults.terminate(trial.workers[0])


def test_redis_forgets_while_no_worker_runs(tmp_path, kafka):
    with Single(tmp_path) as redis, Trial(tmp_path, kafka, redis.url, rate=0) as trial:
        (worker,) = trial.workers
        faults.terminate(worker)
        command(redis.nodes[0], "FLUSHALL")
        assert all(row["lag"] == row["end"] for row in trial.status()["partitions"])
        worker.start()
        trial.verify()
        assert worker.metric(faults.LOST_WRITES) == 1

        # With no event to show it, and then onto a Redis that could evict.
        faults.flush_one_primary(trial, redis)
        trial.verify()
        command(redis.nodes[0], "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        command(redis.nodes[0], "FLUSHALL")
        assert worker.wait(30) == 1
        assert "allkeys-lru" in worker.output().splitlines()[-1]


def test_a_write_times_out_after_it_was_applied(tmp_path, kafka):
    with (
        Single(tmp_path) as redis,
        LossyProxy(redis.nodes[0]) as proxy,
        Trial(tmp_path, kafka, f"{proxy.url}?socket_timeout=1") as trial,
    ):
        # A deck's write, and then a checkpoint's, which alone names a partition.
        for marker in (b":queue:", f"{trial.settings.topics.events}:0".encode()):
            proxy.swallowed = 0
            proxy.swallow_reply_to(marker)
            trial.wait_for(lambda: proxy.swallowed)
            trial.confirm_progress()
        trial.verify()
        assert trial.total(faults.LOST_WRITES) == 0


def test_sentinel_fails_over_to_a_lagging_replica(tmp_path, kafka):
    with Replicated(tmp_path) as redis, Trial(tmp_path, kafka, redis.url) as trial:
        survive(trial, redis, faults.fail_over_to_lagging_replica)
        trial.verify()


def test_a_cluster_is_resharded_fails_over_and_loses_a_shard(tmp_path, kafka):
    with (
        Cluster(tmp_path) as redis,
        Trial(tmp_path, kafka, redis.url, users=30, replicas=2) as trial,
    ):
        survive(trial, redis, faults.flush_scripts, faults.move_one_slot_slowly, faults.reshard)
        assert trial.total(faults.LOST_WRITES) == 0
        survive(trial, redis, faults.flush_one_primary, faults.fail_over_to_lagging_replica)
        trial.verify()
