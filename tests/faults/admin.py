"""Kafka as its operator sees and changes it, through librdkafka."""

from contextlib import contextmanager, suppress

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from tests.support.servers import wait_until

SECONDS = 30


class Admin:
    """Offsets are given and returned as dictionaries by topic and partition number."""

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap

    @contextmanager
    def client(self):
        """A new one each time, since a client remembers leaders and topics that faults replace."""
        config = {"bootstrap.servers": self.bootstrap, "allow.auto.create.topics": False}
        yield AdminClient(config | {"log_level": 0})

    def partitions(self, topic):
        """Each has an `id`, a `leader`, `replicas` and `isrs`. A missing topic has none."""
        with self.client() as client:
            described = client.list_topics(topic, SECONDS).topics[topic]
        return sorted(described.partitions.values(), key=lambda partition: partition.id)

    def ends(self, *topics):
        """How far each partition can be read. Waits for every one to have a leader."""
        return wait_until(lambda: self._try_ends(topics))

    def commits(self, group):
        """The group's offsets; none while its coordinator is away."""
        with self.client() as client:
            request = ConsumerGroupTopicPartitions(group)
            try:
                found = client.list_consumer_group_offsets([request], request_timeout=2)
                commits = found[group].result().topic_partitions
            except KafkaException:
                return {}
        return {(commit.topic, commit.partition): commit.offset for commit in commits}

    def coordinator(self, group):
        """The id of the broker that keeps the group's offsets. Waits until one does."""

        def described():
            with self.client() as client, suppress(KafkaException):
                # A request that meets a coordinator still being chosen may never be answered.
                return client.describe_consumer_groups([group], request_timeout=2)[group].result()

        return wait_until(described).coordinator.id

    def create_topic(self, topic, partitions, config):
        """Does nothing if a running worker has created it first."""
        with self.client() as client:
            try:
                client.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        self.ends(topic)

    def delete_topic(self, topic):
        with self.client() as client:
            client.delete_topics([topic])[topic].result(SECONDS)

    def add_partitions(self, topic, total):
        with self.client() as client:
            client.create_partitions([NewPartitions(topic, total)])[topic].result(SECONDS)

    def config(self, topic, name):
        resource = ConfigResource("topic", topic)
        with self.client() as client:
            return client.describe_configs([resource])[resource].result(SECONDS)[name].value

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        with self.client() as client:
            client.incremental_alter_configs([resource])[resource].result(SECONDS)

    def delete_records(self, before):
        """As retention would."""
        deletions = [TopicPartition(*key, offset) for key, offset in before.items()]
        with self.client() as client:
            for deletion in client.delete_records(deletions).values():
                deletion.result(SECONDS)

    def _try_ends(self, topics):
        latest = {}
        for topic in topics:
            if not (partitions := self.partitions(topic)):
                return None
            latest |= {TopicPartition(topic, each.id): OffsetSpec.latest() for each in partitions}
        with self.client() as client:
            isolation = IsolationLevel.READ_COMMITTED
            try:
                found = client.list_offsets(latest, isolation_level=isolation, request_timeout=2)
                ends = {(at.topic, at.partition): end.result().offset for at, end in found.items()}
            except KafkaException:
                return None
        return ends if min(ends.values()) >= 0 else None
