"""What `recallq status` reports: the lag, lost records and unsafe topics."""

from typing import NamedTuple

from recallq.errors import RedisOutageError
from recallq.kafka.lag import LagReader, PartitionLag, open_lag_reader
from recallq.kafka.topic_checks import TopicProblem, check_topics
from recallq.settings import Settings
from recallq.store.checkpoints import Checkpoints
from recallq.store.connection import connect
from recallq.store.losses import Loss, Losses


class Report(NamedTuple):
    partitions: list[PartitionLag]
    losses: list[Loss]  # that nobody has acknowledged
    topic_problems: list[TopicProblem]
    redis_outage: RedisOutageError | None = None  # if so, the rest goes by Kafka alone

    @property
    def lag(self) -> int:
        return sum(partition.lag for partition in self.partitions)


async def read_report(settings: Settings) -> Report:
    """Raises OutageError for Kafka. The lag is most wanted while Redis is away, so not for that."""
    async with open_lag_reader(settings) as reader:
        problems = await check_topics(reader.admin, settings)
        partitions = await reader.read()
        by_kafka = Report(partitions, _losses(partitions), problems)
        if settings.redis is None:
            return by_kafka
        try:
            return Report(*await _read_with_redis(settings, reader), problems)
        except RedisOutageError as error:
            return by_kafka._replace(redis_outage=error)


async def acknowledge(settings: Settings, losses: list[Loss]) -> None:
    async with connect(settings.redis_url()) as connection:
        await Losses(connection, settings.namespace).acknowledge(losses)


async def _read_with_redis(
    settings: Settings, reader: LagReader
) -> tuple[list[PartitionLag], list[Loss]]:
    async with connect(settings.redis_url()) as connection:
        partitions = await reader.read(Checkpoints(connection, settings.namespace))
        # A worker records a loss before it moves on, so in this order none is missed.
        losses = await Losses(connection, settings.namespace).unacknowledged(_losses(partitions))
    return partitions, losses


def _losses(partitions: list[PartitionLag]) -> list[Loss]:
    return [partition.loss for partition in partitions if partition.loss]
