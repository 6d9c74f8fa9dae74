"""Whatever ACL is missing, the error names it."""

import asyncio

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from recallq.dev.process import HOST
from recallq.kafka.connection import open_admin
from recallq.kafka.topic_checks import mend_topics
from recallq.kafka.topics import ensure_topics
from recallq.settings import Settings
from tests.support.records import produce, refusal
from tests.support.servers import kafka_server, wait_until
from tests.support.topics import create_topic


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_ana="secret";'
    config = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": login,
    }
    folder = tmp_path_factory.mktemp("kafka")
    with kafka_server(folder, config, listeners={"SASL": "SASL_PLAINTEXT"}) as server:
        yield server
        server.kill()


@pytest.fixture
def operator(broker, namespace):
    return Settings(kafka=broker.bootstrap, namespace=namespace, partitions=1)


@pytest.fixture
def user_with(broker, operator):
    """Gives the settings of a user with only these rights, such as "events:READ"."""
    admin = AdminClient({"bootstrap.servers": broker.bootstrap})
    any_acl = AclBindingFilter(
        ResourceType.ANY,
        None,
        ResourcePatternType.ANY,
        None,
        None,
        AclOperation.ANY,
        AclPermissionType.ANY,
    )

    def acl(right):
        resource, operation = right.split(":")
        topic = getattr(operator.topics, resource)
        return AclBinding(
            ResourceType.TOPIC,
            topic,
            ResourcePatternType.LITERAL,
            "User:ana",
            "*",
            AclOperation[operation],
            AclPermissionType.ALLOW,
        )

    def grant(*rights):
        admin.delete_acls([any_acl])[any_acl].result(30)
        wait_until(lambda: not admin.describe_acls(any_acl).result(30))
        for right in map(acl, rights):
            admin.create_acls([right])[right].result(30)
        wait_until(lambda: len(admin.describe_acls(any_acl).result(30)) == len(rights))
        return Settings(
            kafka=f"{HOST}:{broker.ports['SASL']}",
            namespace=operator.namespace,
            kafka_sasl_mechanism="PLAIN",
            kafka_username="ana",
            kafka_password="secret",
        )

    return grant


@pytest.fixture
def answers(tmp_path):
    file = tmp_path / "answers.csv"
    file.write_text("user_id,term_id,correct,answered_at\nana,t,true,2026-01-02T10:00:00Z\n")
    return file


@pytest.mark.parametrize(
    ("command", "rights", "missing"),
    [
        ("status", [], "Describe on topic {}.events"),
        ("status", ["events:DESCRIBE"], "Describe on topic {}.sets"),
        ("status", ["events:DESCRIBE", "sets:DESCRIBE"], "on group {}"),
        ("dead-letters list", [], "Describe on topic {}.dead-letters"),
        ("dead-letters list", ["dead_letters:DESCRIBE"], "Read on topic {}.dead-letters"),
        ("dead-letters replay", ["sets:DESCRIBE"], "Read on topic {}.sets"),
        ("send", [], "Describe on topic {}.events"),
        ("send", ["events:DESCRIBE"], "Write on topic {}.events"),
        ("send", ["events:DESCRIBE", "sets:WRITE"], "Write on topic {}.events"),
    ],
)
def test_a_command_names_the_missing_right(operator, user_with, answers, command, rights, missing):
    asyncio.run(ensure_topics(operator, *operator.topics))
    for topic in operator.topics:
        produce(operator, topic, [{"key": "k", "value": b"x"}])
    arguments = ["send", answers] if command == "send" else command.split()
    line = refusal(user_with(*rights), *arguments)
    assert "lacks the ACL" in line
    assert missing.format(operator.namespace) in line


def test_a_missing_topic_needs_create(operator, user_with, answers):
    line = refusal(user_with("events:WRITE"), "send", answers)
    assert f"lacks the ACL Create on topic {operator.topics.events}" in line


@pytest.mark.parametrize(
    ("rights", "words", "loses_data"),
    [
        ([], "lacks the ACL Describe on", False),
        (["sets:READ"], "lacks the ACL DescribeConfigs on", False),
        (["sets:READ", "sets:DESCRIBE_CONFIGS"], "retention.ms=-1", True),
    ],
)
async def test_a_sets_topic_that_may_not_be_mended(operator, user_with, rights, words, loses_data):
    create_topic(operator, operator.topics.sets, config={"retention.ms": "604800000"})
    user = user_with("events:READ", "dead_letters:WRITE", *rights)
    async with open_admin(user) as admin:
        (problem,) = await mend_topics(admin, user)
    assert (problem.topic, problem.loses_data) == (operator.topics.sets, loses_data)
    assert words in problem.message
