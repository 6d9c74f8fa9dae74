from contextlib import ExitStack

import pytest

from tests.faults import log_faults
from tests.faults.log_faults import LOG_CHANGES, frozen, running, stopped
from tests.faults.trial import Trial


def test_the_leader_that_also_coordinates_the_group_is_killed(tmp_path, brokers, redis_url):
    with Trial(tmp_path, brokers.bootstrap, redis_url, replicas=2) as trial:
        coordinator = trial.admin.coordinator(trial.settings.namespace)
        assert coordinator in {each.leader for each in trial.admin.partitions(trial.topics.events)}
        log_faults.kill_broker(trial, brokers, coordinator)
        trial.verify()


def test_topics_that_are_created_while_a_broker_is_down_get_three_copies(
    tmp_path, brokers, redis_url
):
    trial = Trial(tmp_path, brokers.bootstrap, redis_url, rate=0)
    log_faults.create_topics_while_a_broker_is_down(trial, brokers)
    with trial:
        trial.verify()


@pytest.fixture(scope="module")
def after_unclean_election(tmp_path_factory, cluster, redis_url):
    """Trials by the state of their worker. They share one election, as it restarts every broker."""
    cluster.heal()
    folder = tmp_path_factory.mktemp("unclean")
    with ExitStack() as stack:
        trials = {
            state: stack.enter_context(Trial(folder, cluster.bootstrap, redis_url, rate=0))
            for state in (stopped, running, frozen)
        }
        log_faults.unclean_election(cluster, {trial: state for state, trial in trials.items()})
        yield trials


@pytest.mark.parametrize("state", [stopped, running, frozen])
def test_an_unclean_election_and_a_log_that_grows_past_the_commit(after_unclean_election, state):
    trial = after_unclean_election[state]
    trial.verify()
    assert trial.total(LOG_CHANGES) > 0
