"""The topics that recallq creates, and those that it finds."""

import pytest

from recallq.dev.memory_broker import memory_broker
from recallq.kafka import topic_checks, topics
from recallq.kafka.connection import open_admin
from recallq.kafka.topic_checks import check_topics, mend_topics
from recallq.kafka.topics import ensure_topics, list_partitions
from recallq.settings import Settings
from tests.support.servers import wait_until
from tests.support.topics import create_topic, overrides

CENTURY = str(100 * 365 * 86_400_000)
LARGE = {"max.message.bytes": str(2 * 2**20)}
FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}


async def checked(settings, survey=check_topics):
    async with open_admin(settings) as admin:
        return await survey(admin, settings)


async def test_looking_for_topics_creates_none(settings):
    async with open_admin(settings) as admin:
        assert await list_partitions(admin, *settings.topics) == []
        assert await mend_topics(admin, settings) == []
        assert not set(settings.topics) & set(await admin.list_topics())


async def test_the_topics_that_recallq_creates_have_no_problem(settings):
    await ensure_topics(settings, *settings.topics)
    assert await checked(settings) == []
    assert overrides(settings, settings.topics.sets)["delete.retention.ms"] == CENTURY


@pytest.mark.parametrize(
    ("config", "mend"),
    [
        ({"retention.ms": "604800000"}, FOR_EVER),
        ({"retention.ms": "-1", "retention.bytes": "1000000000"}, FOR_EVER),
        ({"cleanup.policy": "compact"}, {"delete.retention.ms": CENTURY}),
        (
            {"cleanup.policy": "compact", "delete.retention.ms": str(2**63 - 1)},
            {"delete.retention.ms": CENTURY},
        ),
        (
            {"cleanup.policy": "compact,delete", "retention.ms": "604800000"},
            FOR_EVER | {"delete.retention.ms": CENTURY},
        ),
    ],
)
async def test_a_sets_topic_that_loses_records_is_mended(settings, config, mend):
    sets = settings.topics.sets
    config = config | {"segment.ms": "3600000"}
    create_topic(settings, sets, config=config)

    problems = await checked(settings)
    assert {(problem.topic, problem.loses_data) for problem in problems} == {(sets, True)}
    assert overrides(settings, sets) == config

    assert await checked(settings, mend_topics) == []
    wait_until(lambda: overrides(settings, sets) == config | mend | LARGE)
    assert await checked(settings) == []


async def test_a_limit_on_records_is_raised_and_never_lowered(settings):
    roomy = {"max.message.bytes": "9000000"} | FOR_EVER
    create_topic(settings, settings.topics.sets, config=roomy)
    create_topic(settings, settings.topics.dead_letters)
    assert await checked(settings, mend_topics) == []
    wait_until(lambda: overrides(settings, settings.topics.dead_letters) == LARGE)
    assert overrides(settings, settings.topics.sets) == roomy


async def test_a_broker_that_refuses_the_longest_retention_gets_the_next(settings, monkeypatch):
    refused_then_accepted = (-5, 60_566_400_000)
    monkeypatch.setattr(topics, "TOMBSTONE_RETENTIONS_MS", refused_then_accepted)
    monkeypatch.setattr(topic_checks, "TOMBSTONE_RETENTIONS_MS", refused_then_accepted)
    found = settings.model_copy(update={"sets_topic": f"{settings.namespace}.found"})
    create_topic(found, found.topics.sets, config={"cleanup.policy": "compact"})

    await ensure_topics(settings, settings.topics.sets)
    assert overrides(settings, settings.topics.sets)["delete.retention.ms"] == "60566400000"
    assert await checked(found, mend_topics) == []


async def test_a_compacted_events_topic_is_reported_and_left_alone(settings):
    events, config = settings.topics.events, {"cleanup.policy": "compact,delete"}
    create_topic(settings, events, 2, config)
    await ensure_topics(settings, events)
    (problem,) = await checked(settings, mend_topics)
    assert (problem.topic, problem.loses_data) == (events, True)
    assert "cleanup.policy=delete" in problem.message
    assert overrides(settings, events) == config


async def test_one_events_partition_is_a_problem_only_where_more_were_asked_for(settings):
    events = settings.topics.events
    create_topic(settings, events)
    (problem,) = await checked(settings)
    assert (problem.topic, problem.loses_data) == (events, False)
    assert "one partition" in problem.message
    assert await checked(settings.model_copy(update={"partitions": 1})) == []
    assert await checked(settings.model_copy(update={"events_topic": events})) == []


async def test_the_in_memory_broker_cannot_be_checked_and_still_works():
    with memory_broker() as address:
        settings = Settings(kafka=address)
        await ensure_topics(settings, *settings.topics)
        problems = await checked(settings, mend_topics)
    assert [problem.topic for problem in problems] == list(settings.topics[:2])
    assert all("DescribeConfigs" in problem.message for problem in problems)
    assert not any(problem.loses_data for problem in problems)
