"""A Kafka cluster on loopback: three brokers, and a controller that outlives any of them."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from recallq.dev.process import HOST
from tests.faults.admin import Admin
from tests.support.servers import kafka_server, wait_until

BROKER_IDS = (1, 2, 3)
CONTROLLER_ID = 0
USERS = ("worker", "operator")  # of the listener with SASL; they start with no rights
PASSWORD = "for-tests"

_MARKER = "log.flush.interval.messages"  # a setting that makes no difference while it is huge
_LOGINS = " ".join(f'user_{user}="{PASSWORD}"' for user in USERS)
_EVERY_NODE = {
    "default.replication.factor": 3,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "auto.create.topics.enable": "false",
    "broker.session.timeout.ms": 3000,
    "replica.fetch.backoff.ms": 100,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # whoever comes through a listener without SASL
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl.plain.sasl.jaas.config": (
        f"org.apache.kafka.common.security.plain.PlainLoginModule required {_LOGINS};"
    ),
}


class Brokers(ExitStack):
    """Clients of `bootstrap` may do anything. Those that use `login` are subject to ACLs."""

    def __init__(self, folder):
        super().__init__()
        self._controller = kafka_server(folder / "controller", _EVERY_NODE)
        self._assign_role(self._controller, CONTROLLER_ID, "controller", ["CONTROLLER"])
        self.nodes = {number: self._new_broker(folder, number) for number in BROKER_IDS}
        self.bootstrap = self._addresses("PLAINTEXT")
        self.admin = Admin(self.bootstrap)
        self._markers = itertools.count(10**15)

    def __enter__(self):
        try:
            nodes = [self._controller, *self.nodes.values()]
            for node in nodes:
                self.callback(node.kill)
            _start_together(nodes)
            # The topic of offsets is created on first use, which needs all three brokers.
            self.admin.coordinator("any-group")
        except BaseException:
            self.close()
            raise
        return self

    def login(self, user):
        """The settings with which recallq connects as one of USERS."""
        return {
            "kafka": self._addresses("SASL"),
            "kafka_sasl_mechanism": "PLAIN",
            "kafka_username": user,
            "kafka_password": PASSWORD,
        }

    def kill(self, *numbers):
        for number in numbers:
            self.nodes[number].kill()

    def start(self, *numbers):
        _start_together([self.nodes[number] for number in numbers])

    def heal(self):
        """Starts the brokers that are down, and waits until every copy has caught up."""
        self.start(*(number for number, node in self.nodes.items() if not node.running))
        self.wait_in_sync(BROKER_IDS)

    def wait_in_sync(self, numbers):
        """Until these brokers, and no others, hold the copies in sync of every partition."""

        def are_in_sync():
            with self.admin.client() as client:
                topics = client.list_topics(timeout=30).topics.values()
            partitions = [each for topic in topics for each in topic.partitions.values()]
            return all(set(each.isrs) == set(numbers) & set(each.replicas) for each in partitions)

        wait_until(are_in_sync, timeout=120, interval=0.2)

    def wait_for_metadata(self):
        """Until every broker knows of all changes so far, such as ACLs and new topics.

        Brokers apply the controller's changes in order, so each need only show a later one.
        """
        marker = str(next(self._markers))
        resources = [ConfigResource("broker", str(number)) for number in BROKER_IDS]
        entry = ConfigEntry(_MARKER, marker, incremental_operation=AlterConfigOpType.SET)
        with self.admin.client() as client:
            for resource in resources:
                resource.add_incremental_config(entry)
                client.incremental_alter_configs([resource])[resource].result(30)

            def all_show_it():
                answers = [client.describe_configs([each])[each] for each in resources]
                return all(answer.result(30)[_MARKER].value == marker for answer in answers)

            wait_until(all_show_it)

    def _new_broker(self, folder, number):
        broker = kafka_server(
            folder / f"broker-{number}",
            _EVERY_NODE,
            listeners={"SASL": "SASL_PLAINTEXT"},
            cluster_id=self._controller.cluster_id,
        )
        self._assign_role(broker, number, "broker", ["PLAINTEXT", "SASL"])
        return broker

    def _assign_role(self, node, number, role, listeners):
        addresses = ",".join(f"{name}://{HOST}:{node.ports[name]}" for name in listeners)
        controller = f"{CONTROLLER_ID}@{HOST}:{self._controller.ports['CONTROLLER']}"
        node.config |= {
            "node.id": number,
            "process.roles": role,
            "listeners": addresses,
            "advertised.listeners": addresses,
            "controller.quorum.voters": controller,
        }

    def _addresses(self, listener):
        return ",".join(f"{HOST}:{node.ports[listener]}" for node in self.nodes.values())


def _start_together(nodes):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda node: node.start(), nodes))
