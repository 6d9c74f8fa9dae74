import pytest

from tests.faults import log_faults
from tests.faults.log_faults import LOG_CHANGES, running, stopped
from tests.faults.topologies import Single
from tests.faults.trial import Trial


@pytest.mark.parametrize("state", [stopped, running])
def test_the_topic_is_created_again_and_a_backup_restored(tmp_path, brokers, state):
    with Single(tmp_path) as redis, Trial(tmp_path, brokers.bootstrap, redis.url, rate=0) as trial:
        log_faults.recreate_topic_and_restore_backup(trial, redis, state)
        trial.verify()
        assert trial.total(LOG_CHANGES) > 0


@pytest.mark.parametrize("with_metadata", [True, False], ids=["metadata", "bare"])
@pytest.mark.parametrize("shift", ["lower", "higher"])
def test_a_switch_to_a_mirror_with_a_backup(tmp_path, brokers, kafka, shift, with_metadata):
    with Single(tmp_path) as redis, Trial(tmp_path, brokers.bootstrap, redis.url, rate=0) as trial:
        log_faults.switch_to_mirror_and_restore_backup(
            trial, redis, kafka, shift=shift, with_metadata=with_metadata
        )
        assert trial.admin.config(trial.topics.events, "message.timestamp.type") == "CreateTime"
        trial.verify()
        assert trial.total(LOG_CHANGES) > 0

        # Here a fast clock also stamps the records, and the erasures must still hold in a replay.
        trial.confirm_progress()
        trial.verify()
        redis.restore_backup()
        trial.verify()
