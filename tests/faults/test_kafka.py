from tests.faults import faults
from tests.faults.topologies import Single, command
from tests.faults.trial import Trial
from tests.support.records import output
from tests.support.servers import kafka_server

REFRESHES = "recallq_refresh_lateness_seconds_count"
UNACKNOWLEDGED = "recallq_unacknowledged_losses"


def test_the_broker_restarts(tmp_path, redis_url):
    with (
        kafka_server(tmp_path / "kafka", {"broker.session.timeout.ms": 2000}) as broker,
        Trial(tmp_path, broker.bootstrap, redis_url) as trial,
    ):
        faults.restart_broker(trial, broker)
        trial.confirm_progress()
        trial.verify()

        # Without Kafka, refreshes go on and SIGTERM is still quick.
        broker.kill()
        trial.wait_for(lambda: not trial.workers[0].ready())
        refreshes = trial.total(REFRESHES)
        trial.wait_for(lambda: trial.total(REFRESHES) > refreshes + 10)
        faults.terminate(trial.workers[0])


def test_added_partitions_codecs_and_transactions(tmp_path, kafka, redis_url):
    with Trial(tmp_path, kafka, redis_url) as trial:
        faults.add_partitions(trial)
        trial.confirm_progress()
        faults.compressed_batches(trial)
        trial.load.stop()  # so that each partition ends in an abort marker
        trial.load.flush()
        faults.transactions(trial)
        trial.verify()
        trial.wait_for(lambda: trial.total("recallq_lag") == 0)


def delete_log(trial):
    """Returns how many offsets the events topic has had."""
    ends = trial.admin.ends(trial.topics.events)
    trial.admin.delete_records(ends)
    return sum(ends.values())


def acknowledge_losses(trial, records):
    """Until then, `status` and the gauge must show that so many records are lost."""
    assert lost_records(trial) == records
    assert trial.total(UNACKNOWLEDGED) > 0
    output(trial.settings, "status", "--acknowledge-losses")
    trial.wait_for(lambda: trial.total(UNACKNOWLEDGED) == 0)


def lost_records(trial):
    status = trial.status()
    assert status["exit_code"] == 1
    return sum(loss["end_offset"] - loss["first_offset"] for loss in status["losses"])


def test_records_that_retention_took_are_reported(tmp_path, kafka):
    with Single(tmp_path) as redis, Trial(tmp_path, kafka, redis.url, rate=0) as trial:
        (worker,) = trial.workers
        faults.terminate(worker)
        trial.load.produce(200, counts=False)
        trial.load.flush()
        unread = trial.status()["lag"]
        delete_log(trial)
        assert lost_records(trial) == unread  # before any worker has noticed
        worker.start()
        trial.confirm_progress()
        assert worker.metric("recallq_missed_records_total") == unread
        assert worker.metric("recallq_retention_gaps_total") == trial.settings.partitions
        errors = [line for line in worker.logs() if line["level"] == "error"]
        assert sum(line["resuming_at"] - line["needed_offset"] for line in errors) == unread
        acknowledge_losses(trial, unread)
        trial.verify()

        # A rewind needs the log too.
        deleted = delete_log(trial)
        trial.load.forget()
        command(redis.nodes[0], "FLUSHALL")
        trial.wait_for(lambda: worker.metric("recallq_missed_records_total") == unread + deleted)
        trial.confirm_progress()
        acknowledge_losses(trial, deleted)
        trial.verify()
