import pytest

from tests.faults import faults
from tests.faults.checker import adaptive_reference
from tests.faults.trial import Trial


def test_one_replica_to_four_to_two(tmp_path, kafka, redis_url):
    with Trial(tmp_path, kafka, redis_url, reference=adaptive_reference) as trial:
        for replicas in (4, 2):
            faults.scale(trial, replicas)
            faults.scatter_one_user(trial)
            faults.edit_and_erase(trial)
            trial.confirm_progress()
        trial.verify()
        assert trial.total(faults.LOST_WRITES) == 0


def test_a_killed_replica_and_a_frozen_one(tmp_path, kafka, redis_url):
    with Trial(tmp_path, kafka, redis_url, replicas=2) as trial:
        faults.scale(trial, 2)
        for fault in (faults.freeze_worker, faults.kill_worker):
            fault(trial)
            trial.confirm_progress()
        trial.verify()
        assert trial.total(faults.LOST_WRITES) == 0


@pytest.mark.parametrize("stop", ["kill -9", "SIGTERM"])
def test_the_only_replica_stops_in_a_backlog(tmp_path, kafka, redis_url, stop):
    with Trial(tmp_path, kafka, redis_url, rate=0) as trial:
        (worker,) = trial.workers
        before = worker.metric("recallq_events_applied_total")
        producer = trial.load.producer()  # so that no answer is to an erased user
        trial.load.produce(10_000, producer)
        trial.wait_for(lambda: worker.metric("recallq_events_applied_total") > before)
        worker.kill() if stop == "kill -9" else faults.terminate(worker)
        trial.load.flush(producer)
        left = trial.status()["lag"]
        decks = [deck for export in trial.exports(trial.load.users) for deck in export["decks"]]
        stored = sum(len(deck["answers"]) for deck in decks)
        worker.start()
        trial.verify()
        applied = worker.metric("recallq_events_applied_total")
        assert stored + applied == sum(map(len, trial.load.answers.values()))
        if stop == "SIGTERM":  # it committed all that it wrote: only resent answers come twice
            assert left - applied <= trial.load.resent
