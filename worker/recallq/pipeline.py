"""The one path by which decks change: load, update, save, and again after a lost race.

Work is done in *slices*, each bounded in time and memory, so that no learner or set can hold up
the others. docs/architecture.md follows an answer through one.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Final

import structlog

from recallq.compiled import CODE_VERSION
from recallq.deck.erase import erase
from recallq.deck.erasure import EVERY_PARTITION
from recallq.deck.log import PartialLogError
from recallq.deck.rank import Rules
from recallq.deck.rehearsal import rehearse
from recallq.deck.update import DeckInput, Lessons, Report, update
from recallq.errors import OutageError
from recallq.events.arrival import Arrival
from recallq.events.event import BadEventError
from recallq.isolation import Fuse, refusal_for
from recallq.learning.sharing import SharedLearning
from recallq.models.protocol import LearningModel, Model
from recallq.settings import Settings
from recallq.slices import load_slice, next_candidates
from recallq.store.backoff import back_off
from recallq.store.cache import LearnerCache
from recallq.store.connection import Connection
from recallq.store.format import DecodedDeck, StoredLearner
from recallq.store.keys import Keys
from recallq.store.learning import LearningStore, Served, publish_model
from recallq.store.load import Loader
from recallq.store.save import Saver, Write, horizon
from recallq.store.schedule import Schedule
from recallq.store.sets import SetStore, SetUpdate
from recallq.store.shards import Ownership, ShardStore
from recallq.tally import Tally
from recallq.tasks import Task, tasks_for_arrivals, tasks_for_decks

log = structlog.get_logger()

FAILED_REFRESH_SECONDS: Final = 600  # until a refresh that has failed is tried again
_SETS_AT_ONCE: Final = 32  # each may replace a definition of a megabyte
_LESSONS_WORTH_A_STEP: Final = 200  # fewer wait for the `share` job, as learning has a fixed cost

RefusedArrival = tuple[Arrival, BadEventError]


class Pipeline:
    """After an OutageError, any call is safe to make again."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        model: Model,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.lock = asyncio.Lock()  # held during each slice; hold it to keep all writes out
        self.writes = 0  # rises before each write of decks
        self.clock = clock

        keys = Keys(settings.namespace)
        self.sets = SetStore(connection, keys, model)
        self.schedule = Schedule(connection, keys)
        self.shards = ShardStore(connection, keys)
        self._cache = LearnerCache(self.sets, settings.cache_mb * 2**20)
        self._loader = Loader(connection, keys, self.sets, model)
        self._saver = Saver(connection, keys, self.schedule, model.model)
        self._learning = None
        if settings.learn and isinstance(model, LearningModel):
            store = LearningStore(connection, keys, model)
            self._learning = SharedLearning(store, self.sets, model)

        self._connection = connection
        self._keys = keys
        self._settings = settings
        self._model = model
        self._partitions: frozenset[int] = frozenset()
        self._partition_count = 0
        self._ownership: Ownership | None = None
        self._lessons: list[Lessons] = []
        self._tally = Tally()
        self._fuse = Fuse()

    async def apply(
        self, arrivals: Sequence[Arrival], on_progress: Callable[[], None] = lambda: None
    ) -> list[RefusedArrival]:
        """Returns once every event is in Redis or refused. Each partition's come in its order.

        It takes the lock slice by slice. Raises the exception of a bug that hits everyone.
        """
        tasks = deque(tasks_for_arrivals(arrivals))
        refused: list[RefusedArrival] = []
        while tasks:
            async with self.lock:
                refused += await self.run_slice(tasks)
                if not tasks and len(arrivals) >= _LESSONS_WORTH_A_STEP:
                    await self._learn()
            on_progress()
        return refused

    async def run_slice(self, tasks: deque[Task]) -> list[RefusedArrival]:
        """Do the first few tasks, and remove them. Hold the lock.

        A task goes back to be tried again if it loses a race, may have caused a failure, or needs
        entries that the cache does not keep.
        """
        await self.ownership()
        candidates = next_candidates(tasks)
        refused: list[RefusedArrival] = []
        try:
            if candidates[0].erasure:
                done, again = 1, await self._erase(candidates[0])
            else:
                done, again, refused = await self._update(candidates)
        except OutageError:
            raise
        except Exception as error:
            done = len(candidates)
            again, refused = await self._isolate(candidates, error)
        self._cache.trim()
        for _ in range(done):
            tasks.popleft()
        tasks.extendleft(reversed(again))
        return refused

    async def _update(self, candidates: list[Task]) -> tuple[int, list[Task], list[RefusedArrival]]:
        """Returns how many tasks it took on, those to try again, and the events it refused."""
        loaded = await load_slice(candidates, self._cache, self._loader, self.sets)
        tasks = candidates[: len(loaded.learners)]
        if self._learning:
            await self._learning.prepare(loaded.catalogs, self.clock())

        now = self.clock()
        rules = self._rules()
        again = []
        planned = []
        for task, stored in zip(tasks, loaded.learners, strict=True):
            try:
                change = update(stored.learner, _inputs(task, stored, now), rules, now)
            except PartialLogError:
                self._cache.drop([task.user_id])
                again.append(task)
            else:
                write = self._saver.plan(stored, change, now, task.shard, task.spent)
                planned.append((task, change.report, write))

        self.writes += 1
        are_saved = await self._saver.save([write for _, _, write in planned])

        refused: list[RefusedArrival] = []
        for (task, report, write), is_saved in zip(planned, are_saved, strict=True):
            if is_saved:
                refused += self._after_save(task, report, write)
            else:
                again.append(self._after_loss(task, write))
        if planned and tasks[0].shard is not None:
            self._fuse.note_success()
        await back_off(max((task.losses for task in again), default=0))
        return len(tasks), again, refused

    async def _erase(self, task: Task) -> list[Task]:
        """Returns the tasks that must follow."""
        assert task.erasure
        self._cache.drop([task.user_id])
        stored = await self._loader.load_whole(task.user_id)
        # A damaged deck counts as an empty one, so the erasure deletes it.
        logs = {
            set_id: deck.log if isinstance(deck, DecodedDeck) else b""
            for set_id, deck in stored.decks.items()
        }
        now = self.clock()
        erased = erase(stored.learner, logs, task.erasure, now)
        spent = list(task.spent)
        for set_id in erased.logs:
            if not isinstance(stored.decks[set_id], DecodedDeck):  # It cannot name its booking.
                shards = await self.shards.every_shard()
                spent += await self.schedule.search(stored.learner, set_id, shards)
        write = self._saver.plan_erasure(stored, erased, now, spent)
        self.writes += 1
        if await self._saver.save([write]) == [False]:
            await back_off(task.losses + 1)
            return [self._after_loss(task, write)]
        self._tally.applied += 1
        left = [(task.user_id, set_id) for set_id, log in erased.logs.items() if log]
        following = tasks_for_decks(left)
        if task.erasure.partition != EVERY_PARTITION:
            # Set edits reach the decks of a replica's own shards, so one that it ranks joins them.
            for each in following:
                each.shard = task.erasure.partition
        return following

    def _after_save(self, task: Task, report: Report, write: Write) -> Sequence[RefusedArrival]:
        """Count the task's change as stored. Returns the events that it refused."""
        self._cache.put(write, is_active=task.shard is not None)
        self._tally.add(report)
        if self._learning:
            self._lessons += report.lessons
        if task.spent:
            self._tally.lateness += [self.clock() - at for at in task.spent.values() if at]
        if not report.refused:
            return ()
        errors = dict(report.refused)
        return [(each, errors[each.event]) for each in task.arrivals() if each.event in errors]

    def _after_loss(self, task: Task, write: Write) -> Task:
        """The task, ready to try again. That will also remove the bookings that this try made."""
        self._cache.drop([task.user_id])
        self._tally.conflicts += 1
        task.losses += 1
        if write.rebooking:
            task.spent = task.spent | dict.fromkeys(write.rebooking.made, 0.0)
        return task

    async def _isolate(
        self, tasks: list[Task], error: Exception
    ) -> tuple[list[Task], list[RefusedArrival]]:
        """After a slice fails: the tasks to try one by one, or else the events to refuse."""
        self._cache.drop(task.user_id for task in tasks)
        if not tasks[0].is_suspect:
            return [suspect for task in tasks for suspect in task.as_suspects()], []

        (task,) = tasks
        self.rehearse()  # If a made-up learner fails too, this one is not to blame.
        refusal = refusal_for(error)
        if arrivals := task.arrivals():
            self._fuse.note_failure(task.user_id, error)
        else:
            log.error("a deck cannot be refreshed", cause=str(refusal))
        await self.schedule.postpone(task.spent, self.clock() + FAILED_REFRESH_SECONDS)
        return [], [(arrival, refusal) for arrival in arrivals]

    async def apply_sets(self, updates: Sequence[SetUpdate]) -> list[tuple[int, BadEventError]]:
        """Store set definitions. Returns the positions of those that were refused, and why."""
        refused = []
        for start in range(0, len(updates), _SETS_AT_ONCE):
            some = updates[start : start + _SETS_AT_ONCE]
            async with self.lock:
                failures = await self.sets.save(some)
            refused += [(start + place, refusal_for(error)) for place, error in failures.items()]
        return refused

    async def share(self) -> None:
        """Learn from the latest answers, and exchange that with other replicas. Hold the lock."""
        if self._learning:
            await self._learn()
            await self._learning.share(self.clock())

    async def _learn(self) -> None:
        lessons, self._lessons = self._lessons, []
        if self._learning and lessons:
            await self._learning.learn(lessons)

    def assign(self, partitions: Collection[int], partition_count: int) -> None:
        """Take over the refreshes of these partitions of the events topic. Hold the lock."""
        if (frozenset(partitions), partition_count) != (self._partitions, self._partition_count):
            self._partitions = self._saver.own_shards = frozenset(partitions)
            self._partition_count = partition_count
            self._start_over()

    async def ownership(self) -> Ownership | None:
        """None without partitions. It is a new one whenever the jobs must start over."""
        if self._ownership is None and self._partitions:
            settings = self._settings
            await publish_model(self._connection, self._keys, Served(self._model, settings.learn))
            scoring = (
                f"{self._model.fingerprint()} {settings.learn}"
                f" {settings.queue_size} {settings.tolerance} {CODE_VERSION}"
            )
            count = max(self._partition_count, 1)
            self._ownership = await self.shards.take_over(self._partitions, count, scoring)
        return self._ownership

    async def reset(self) -> None:
        """Redis has forgotten writes: trust nothing in memory, and rescore all. Hold the lock."""
        self._lessons = []
        if self._learning:
            self._learning.forget()
        self._start_over()
        if ownership := await self.ownership():
            self._start_over()
            await self.shards.set_scored_by(ownership.shards, "")

    def rehearse(self) -> None:
        """Compile or load the machine code, by updating a made-up learner. It does no I/O."""
        rehearse(self._model, self._settings.learn)

    def take_tally(self) -> Tally:
        """What has happened since the last call."""
        tally, self._tally = self._tally, Tally()
        return tally

    def _rules(self) -> Rules:
        model = self._learning.model if self._learning else self._model
        settings = self._settings
        return Rules(model, settings.queue_size, settings.tolerance, settings.learn)

    def _start_over(self) -> None:
        # Sets in memory are known to be current only as far as this replica's own shards got.
        self._cache.clear()
        self._ownership = None


def _inputs(task: Task, stored: StoredLearner, now: float) -> list[DeckInput]:
    inputs = []
    for set_id, arrivals in task.decks.items():
        stored_deck = stored.decks[set_id]
        inputs.append(DeckInput(stored_deck.deck, arrivals, horizon(stored_deck, now)))
    return inputs
