"""What the worker's loop calls: apply events, apply sets, and keep queues true meanwhile."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import structlog

from recallq.events import reasons
from recallq.events.event import MAX_TERMS_PER_DECK, BadEventError, Event
from recallq.models.protocol import Floats, LearningModel, Model
from recallq.settings import Settings
from recallq.store.connection import Connection
from recallq.store.keys import Keys
from recallq.store.learning import LearningStore, Served, publish_model
from recallq.store.schedule import Schedule
from recallq.store.sets import SetStore, SetUpdate
from recallq.store.shards import Marks, ShardMarks
from recallq.stream.engine import sweeps
from recallq.stream.engine.cache import LearnerCache
from recallq.stream.engine.learning import Learning
from recallq.stream.engine.updater import Updater
from recallq.stream.engine.work import REFRESHES_AT_ONCE, Tally, work_from_decks, work_from_events

log = structlog.get_logger()

POLL_SECONDS = 0.2


class Outcome(NamedTuple):
    applied: int
    duplicates: int
    late: int
    conflicts: int
    refused: list[tuple[int, BadEventError]]  # positions among the events
    predicted: Floats  # for each new answer, its recall before it was known
    observed: Floats  # and its score


class Tick(NamedTuple):
    wait: float  # seconds until the next call is wanted
    lateness: list[float]  # seconds, per refresh
    conflicts: int
    wrote: bool


class Engine:
    """Call it from one task. After an OutageError, any call is safe to make again."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        model: Model,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._connection = connection
        self._keys = keys = Keys(settings.namespace)
        self._clock = clock
        self._served = Served(model, settings.learn)
        scoring = model.fingerprint(), settings.learn, settings.queue_size, settings.tolerance
        self._scoring = " ".join(map(str, scoring))
        self._sets = SetStore(connection, keys)
        self._schedule = Schedule(connection, keys)
        self._marks = ShardMarks(connection, keys)
        self._cache = LearnerCache(self._sets, settings.cache_mb * 2**20)
        self._learning = None
        if isinstance(model, LearningModel):
            store = LearningStore(connection, keys, model, settings.learn)
            self._learning = Learning(store, model, settings.learn)
        self._updater = Updater(connection, settings, model, self._learning, self._cache, clock)

        self._partitions: frozenset[int] = frozenset()
        self._partition_count = 0
        self._shards: list[int] = []
        self._sweeps: list[sweeps.Sweep] = []
        self._next_poll = 0.0

    def assign(self, shards: Collection[int], partition_count: int) -> None:
        """Take over the refreshes of these partitions of the events topic, and of no others."""
        if (frozenset(shards), partition_count) != (self._partitions, self._partition_count):
            self._partitions, self._partition_count = frozenset(shards), partition_count
            self._start_over()

    async def reset(self) -> None:
        """For when Redis has forgotten writes: trust nothing in memory, and rescore every deck."""
        self._start_over()
        if self._learning:
            self._learning.forget()
        await self._marks.set_scored_by(self._own_shards(await self._marks.read()), "")

    async def apply(self, events: Sequence[Event], shards: Sequence[int]) -> Outcome:
        """Returns once every event is in Redis or refused. `shards` gives each one's partition."""
        await self._start_sweeps()
        tally = Tally()
        for work in work_from_events(events, shards):
            await self._updater.update(work, self._partitions, tally)
        refused = _refusals(events, tally) if tally.over_limit or tally.damaged else []
        return Outcome(
            len(events) - tally.duplicates - len(refused),
            tally.duplicates,
            tally.late,
            tally.conflicts,
            refused,
            np.concatenate([[], *tally.predicted]),
            np.concatenate([[], *tally.observed]),
        )

    async def apply_sets(self, updates: Sequence[SetUpdate]) -> None:
        await self._sets.save(updates)
        self._next_poll = 0.0

    async def tick(self) -> Tick:
        """Do a bounded share of the work that time brings."""
        now = self._clock()
        if now < self._next_poll:
            return Tick(min(self._next_poll - now, POLL_SECONDS), [], 0, False)
        if self._learning:
            await self._learning.share(now)
        if not self._partitions:
            self._next_poll = now + POLL_SECONDS
            return Tick(POLL_SECONDS, [], 0, False)
        await self._start_sweeps()
        # A sweep that is interrupted has yielded decks that were not written: it must start again.
        running, self._sweeps = self._sweeps, []
        slices = [await anext(sweep) for sweep in running]
        swept = [deck for found in slices for deck in found or ()]
        limit = max(REFRESHES_AT_ONCE // len(self._shards), 16)
        by_shard = await self._schedule.due(self._shards, now, limit)
        due = {entry: at for entries in by_shard for entry, at in entries.items()}
        tally = Tally()
        for work in work_from_decks(due, swept):
            await self._updater.update(work, self._partitions, tally)
        self._sweeps = running
        if tally.damaged:
            log.error("damaged decks can no longer be refreshed", count=len(tally.damaged))

        busy = slices != [None, None] or any(len(entries) == limit for entries in by_shard)
        done, self._next_poll = self._clock(), 0.0 if busy else now + POLL_SECONDS
        lateness = [done - at for at in due.values()]
        return Tick(max(self._next_poll - done, 0), lateness, tally.conflicts, bool(due or swept))

    def _start_over(self) -> None:
        # Sets in memory are known to be current only as far as this replica's own shards got.
        self._cache.clear()
        self._sweeps, self._next_poll = [], 0.0

    async def _start_sweeps(self) -> None:
        if self._sweeps or not self._partitions:
            return
        await publish_model(self._connection, self._keys, self._served)
        marks = await self._marks.read()
        self._shards = self._own_shards(marks)
        stale = [shard for shard in self._shards if marks.scored_by.get(shard) != self._scoring]
        # Before any deck is written, or going back to the old model would leave this one's queues.
        await self._marks.set_scored_by(stale, "")
        self._sweeps = [
            sweeps.after_set_edits(self._sets, self._schedule, self._marks, self._shards),
            sweeps.after_scoring_changes(self._schedule, self._marks, stale, self._scoring),
        ]

    def _own_shards(self, marks: Marks) -> list[int]:
        """With those left over from a topic that had more partitions."""
        partitions, count = self._partitions, max(self._partition_count, 1)
        return sorted(partitions | {each for each in marks.scored_by if each % count in partitions})


def _refusals(events: Sequence[Event], tally: Tally) -> list[tuple[int, BadEventError]]:
    over_limit = set(tally.over_limit)
    too_many = f"the deck already has the limit of {MAX_TERMS_PER_DECK:,} terms"
    refused: list[tuple[int, BadEventError]] = []
    for position, event in enumerate(events):
        if event in over_limit:
            refused.append((position, reasons.FieldError(reasons.TOO_LARGE, "term_id", too_many)))
        elif error := tally.damaged.get(event[1:3]):
            refused.append((position, BadEventError(reasons.DAMAGED_STATE, str(error))))
    return refused
