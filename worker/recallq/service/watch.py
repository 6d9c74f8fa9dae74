"""Watching Kafka from beside the consumer: its logs, the lag, and a stalled consumer."""

import asyncio
from collections import Counter

import structlog
from aiokafka import TopicPartition

from recallq.errors import OutageError, RecallqError
from recallq.kafka.activity import Activity
from recallq.kafka.bookkeeper import Bookkeeper
from recallq.kafka.group import Group
from recallq.kafka.ledger import Ledger
from recallq.kafka.topic_checks import TopicProblem, mend_topics
from recallq.service.metrics import Metrics

log = structlog.get_logger()

WATCH_SECONDS = 1.0
STALLED_ROUNDS = 60
TOPIC_CHECK_SECONDS = 30.0


class Stalls:
    """Finds a partition that has records waiting, and yet gives none to an idle consumer."""

    def __init__(self) -> None:
        self._rounds: Counter[tuple[TopicPartition, int]] = Counter()

    def check(self, waiting: dict[TopicPartition, int]) -> None:
        """Call each round in which it was idle, with the offsets that records wait at."""
        self._rounds = Counter({place: self._rounds[place] + 1 for place in waiting.items()})
        for (partition, offset), rounds in self._rounds.items():
            if rounds >= STALLED_ROUNDS:
                raise RecallqError(
                    f"The consumer has stalled at offset {offset} of {partition.topic}"
                    f" partition {partition.partition}"
                )


async def watch_topics(group: Group, metrics: Metrics) -> None:
    """Runs until cancelled, since a topic can be altered or created again at any time."""
    reported: list[TopicProblem] = []
    while True:
        try:
            problems = await mend_topics(group.admin, group.settings)
        except OutageError:  # `watch_partitions` reports it.
            await asyncio.sleep(WATCH_SECONDS)
            continue
        for problem in problems:
            if problem not in reported:
                report = log.error if problem.loses_data else log.warning
                report(problem.message, topic=problem.topic)
        reported = problems
        metrics.unsafe_topics.set(len({each.topic for each in problems if each.loses_data}))
        await asyncio.sleep(TOPIC_CHECK_SECONDS)


async def watch_partitions(
    group: Group, bookkeeper: Bookkeeper, activity: Activity, metrics: Metrics
) -> None:
    """Runs until cancelled. Raises RecallqError on a stall, which only a restart mends."""
    stalls = Stalls()
    idle_polls_seen = 0
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        ledger = bookkeeper.active_ledger
        try:
            ends = await _look_at_logs(group, ledger)
        except OutageError as error:
            activity.report_outage("watch", "kafka", error)
            continue
        activity.report_recovery("watch")

        metrics.lag.clear()
        if ledger is None or not ledger.assignment.active:
            continue
        waiting = {}
        for partition, promise in ledger.promises.items():
            lag = max(0, ends[partition] - promise.mark.offset)
            metrics.lag.labels(partition.topic, partition.partition).set(lag)
            if lag:
                waiting[partition] = promise.mark.offset
        if activity.idle_polls != idle_polls_seen:
            idle_polls_seen = activity.idle_polls
            stalls.check(waiting)


async def _look_at_logs(group: Group, ledger: Ledger | None) -> dict[TopicPartition, int]:
    """Have the ledger notice any change of log, and return the logs' ends. Raises OutageError."""
    if ledger and ledger.assignment.partitions:
        await ledger.tracker.observe()
        return await group.ends(ledger.assignment.partitions)
    # A replica with no partition still asks for one, to learn whether Kafka answers.
    return await group.ends([TopicPartition(group.settings.topics.events, 0)])
