"""Topics as a platform's operator makes and inspects them, through librdkafka."""

from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewTopic,
)

from tests.support.servers import wait_until


def create_topic(settings, topic, partitions=1, config=None):
    admin = AdminClient({"bootstrap.servers": settings.kafka})
    admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result(30)
    wait_until(lambda: topic in admin.list_topics(timeout=30).topics)


def overrides(settings, topic):
    """The configuration that is set on the topic itself."""
    admin = AdminClient({"bootstrap.servers": settings.kafka})
    (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {
        name: entry.value
        for name, entry in described.result(30).items()
        if ConfigSource(entry.source) == ConfigSource.DYNAMIC_TOPIC_CONFIG
    }


def set_config(settings, topic, name, value):
    admin = AdminClient({"bootstrap.servers": settings.kafka})
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result(30)
    wait_until(lambda: overrides(settings, topic).get(name) == value)
