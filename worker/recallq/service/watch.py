"""Watching Kafka from beside the loop: its logs, the lag, and a stalled consumer."""

import asyncio
from collections import Counter

import structlog
from aiokafka import TopicPartition

from recallq.errors import OutageError, RecallqError
from recallq.kafka.group import Group
from recallq.kafka.topic_checks import TopicProblem, mend_topics
from recallq.service.health import Health
from recallq.service.loop import Loop
from recallq.service.metrics import Metrics
from recallq.settings import Settings

log = structlog.get_logger()

WATCH_SECONDS = 1.0
STALLED_ROUNDS = 60
TOPIC_CHECK_SECONDS = 30.0


class Stalls:
    """Finds a partition that has records waiting, and yet gives none to an idle loop."""

    def __init__(self) -> None:
        self._rounds: Counter[tuple[TopicPartition, int]] = Counter()

    def check(self, waiting: dict[TopicPartition, int]) -> None:
        """Call each round in which the loop was idle, with the offsets that records wait at."""
        self._rounds = Counter({place: self._rounds[place] + 1 for place in waiting.items()})
        for (partition, offset), rounds in self._rounds.items():
            if rounds >= STALLED_ROUNDS:
                raise RecallqError(
                    f"The consumer has stalled at offset {offset} of {partition.topic}"
                    f" partition {partition.partition}"
                )


async def watch_topics(settings: Settings, group: Group, metrics: Metrics) -> None:
    """Runs until cancelled, since a topic can be altered or created again at any time."""
    reported: list[TopicProblem] = []
    while True:
        try:
            problems = await mend_topics(group.admin, settings)
        except OutageError:  # `watch` reports it
            await asyncio.sleep(WATCH_SECONDS)
            continue
        for problem in problems:
            if problem not in reported:
                report = log.error if problem.loses_data else log.warning
                report(problem.message, topic=problem.topic)
        reported = problems
        metrics.unsafe_topics.set(len({each.topic for each in problems if each.loses_data}))
        await asyncio.sleep(TOPIC_CHECK_SECONDS)


async def watch(
    settings: Settings, group: Group, loop: Loop, metrics: Metrics, health: Health
) -> None:
    """Runs until cancelled. Raises RecallqError on a stall, which only a restart mends."""
    stalls, idle_polls = Stalls(), 0
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        ledger = loop.ledger
        try:
            if ledger and ledger.assignment.active:
                await ledger.tracker.observe()
            owned = ledger.assignment.partitions if ledger else []
            ends = await group.ends(owned or [TopicPartition(settings.topics.events, 0)])
        except OutageError as error:
            health.report_outage("watch", "kafka", str(error))
            continue
        health.report_recovery("watch")
        metrics.lag.clear()
        if ledger is None or not ledger.assignment.active:
            continue
        applied = {tp: promise.mark.offset for tp, promise in ledger.promises.items()}
        for tp, offset in applied.items():
            metrics.lag.labels(*tp).set(max(0, ends[tp] - offset))
        if idle_polls != (idle_polls := loop.idle_polls):
            stalls.check({tp: offset for tp, offset in applied.items() if offset < ends[tp]})
