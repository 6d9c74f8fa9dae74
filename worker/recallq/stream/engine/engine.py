"""What the worker's loop calls: apply events, apply sets, and keep queues true meanwhile."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import structlog

from recallq.errors import DamagedStateError, OutageError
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
from recallq.stream.engine.isolation import Fuse, isolate, refusal_for
from recallq.stream.engine.learning import Learning
from recallq.stream.engine.updater import Updater
from recallq.stream.engine.work import (
    REFRESHES_AT_ONCE,
    Tally,
    Work,
    work_from_decks,
    work_from_events,
)
from recallq.study.erasure import Place

log = structlog.get_logger()

POLL_SECONDS = 0.2
FAILED_REFRESH_SECONDS = 600  # until a refresh that has failed is tried again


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

        self._fuse = Fuse()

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

    async def apply(self, events: Sequence[Event], places: Sequence[Place]) -> Outcome:
        """Returns once every event is in Redis or refused. Each partition's come in its order.

        Raises the exception of a bug that is not confined to some learners.
        """
        await self._start_sweeps()
        tally = Tally()
        for work in work_from_events(events, places):
            await self._update(work, tally)
        any_refused = tally.over_limit or tally.damaged or tally.failed
        refused = _refusals(events, tally) if any_refused else []
        return Outcome(
            max(0, len(events) - tally.duplicates - len(refused)),
            tally.duplicates,
            tally.late,
            tally.conflicts,
            refused,
            np.concatenate([[], *tally.predicted]),
            np.concatenate([[], *tally.observed]),
        )

    async def apply_sets(self, updates: Sequence[SetUpdate]) -> list[tuple[int, BadEventError]]:
        """Returns the positions of those that were refused, and why."""

        async def save(positions: Sequence[int]) -> None:
            await self._sets.save([updates[position] for position in positions])

        failures = await isolate(range(len(updates)), save)
        for _, error in failures:
            if not isinstance(error, DamagedStateError):  # saving does not depend on the set
                raise error
        self._next_poll = 0.0
        return [(position, refusal_for(error)) for position, error in failures]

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
            await self._update(work, tally)
        failed = [entry for entry in due if entry.user_id in tally.failed]
        await self._schedule.postpone(failed, now + FAILED_REFRESH_SECONDS)
        self._sweeps = running
        if tally.damaged:
            log.error("damaged decks can no longer be refreshed", count=len(tally.damaged))

        busy = slices != [None, None] or any(len(entries) == limit for entries in by_shard)
        done, self._next_poll = self._clock(), 0.0 if busy else now + POLL_SECONDS
        lateness = [done - at for at in due.values()]
        return Tick(max(self._next_poll - done, 0), lateness, tally.conflicts, bool(due or swept))

    async def _update(self, work: Work, tally: Tally) -> None:
        """Learners for whom it fails go into the tally, and are left as they are stored."""
        try:
            await self._updater.update(work, self._partitions, tally)
        except OutageError:
            raise
        except Exception:
            await self._update_apart(work, tally)
        else:
            if work.events:
                self._fuse.note_success()

    async def _update_apart(self, work: Work, tally: Tally) -> None:
        async def attempt(user_ids: Sequence[str]) -> None:
            await self._updater.update(work.of(set(user_ids)), self._partitions, tally)

        async def attempt_afresh(user_ids: Sequence[str]) -> None:
            await self._updater.update_afresh(work.of(user_ids), self._partitions, tally)

        self._updater.rehearse()  # if that fails too, no learner is to blame
        user_ids = work.user_ids()
        failures = []
        for user_id, _ in await isolate(user_ids, attempt):
            failures += await isolate([user_id], attempt_afresh)
        if len(failures) < len(user_ids):
            self._fuse.note_success()
        elif work.events:  # a refresh that fails is only put off, so nothing drains
            for user_id, error in failures:
                self._fuse.note_failure(user_id, error)
        tally.failed.update(failures)
        for cause, count in Counter(str(refusal_for(error)) for _, error in failures).items():
            log.error("learners could not be updated", cause=cause, count=count)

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
        elif error := tally.damaged.get(event[1:3]) or tally.failed.get(event.user_id):
            refused.append((position, refusal_for(error)))
    return refused
