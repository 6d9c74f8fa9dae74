"""Ranking a deck again just before its queue would stop being true."""

from collections import deque
from typing import Final

from recallq.pipeline import Pipeline
from recallq.tasks import Task, tasks_for_decks

POLL_SECONDS: Final = 0.2
_DECKS_AT_ONCE: Final = 256  # answers wait for them
_LEAST_PER_SHARD: Final = 16  # bookings in one read


class Refresh:
    name = "refresh"

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._tasks: deque[Task] = deque()
        self._more_may_be_due = False

    async def step(self) -> float:
        pipeline = self._pipeline
        ownership = await pipeline.ownership()
        if ownership and not self._tasks:
            limit = max(_DECKS_AT_ONCE // len(ownership.shards), _LEAST_PER_SHARD)
            due = await pipeline.schedule.due(ownership.shards, pipeline.clock(), limit)
            self._tasks = deque(tasks_for_decks((), due))
            self._more_may_be_due = len(due) >= limit
        if not self._tasks:
            return POLL_SECONDS
        await pipeline.run_slice(self._tasks)
        return 0.0 if self._tasks or self._more_may_be_due else POLL_SECONDS
