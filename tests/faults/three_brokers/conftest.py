import pytest

from tests.faults.brokers import Brokers


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Brokers(tmp_path_factory.mktemp("brokers")) as brokers:
        yield brokers


@pytest.fixture
def brokers(cluster):
    """The shared cluster, whole again even if the test before failed with a broker down."""
    cluster.heal()
    return cluster
