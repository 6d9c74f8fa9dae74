"""Writing a learner's change: their decks, queues and statuses, in one atomic step.

Planning a write alters nothing. What it returns counts as stored only once `save` says so.
"""

import os
from collections.abc import Collection, Sequence
from typing import Any, Final

import msgspec

from recallq.deck.erase import Erased
from recallq.deck.rank import FOREVER, Queue
from recallq.deck.update import Change
from recallq.deck.values import Deck, Learner
from recallq.store.connection import Connection, Script, lua_string
from recallq.store.format import (
    Booked,
    DecodedDeck,
    Extent,
    StoredDeck,
    StoredLearner,
    encode_deck,
    encode_learner,
)
from recallq.store.keys import Keys
from recallq.store.load import WholeLearner
from recallq.store.schedule import Booking, Rebooking, Schedule
from recallq.store.status import Status, encode_status

_SAVE: Final = Script("save")
_VERSION_BYTES: Final = 8
_KEEP_BOOKING_SECONDS: Final = 5.0


class _DeckJob(msgspec.Struct, gc=False, array_like=True):
    """What lua/save.lua is told of one deck."""

    set_id: str
    action: str  # "patch", "grow", "replace" or "delete"
    offset: int = 0
    data: Any = ""
    status: str = ""  # empty to leave the status and the queue as they are
    queue: Sequence[float | str] = ()  # scores and members in turn


class _LearnerJob(msgspec.Struct, gc=False, array_like=True):
    expected: Any
    value: Any
    announce: bool
    decks: list[_DeckJob]


class Write(msgspec.Struct, gc=False):
    keys: list[str]
    job: _LearnerJob
    result: StoredLearner  # with the decks that are written
    rebooking: Rebooking | None = None


class Saver:
    def __init__(self, connection: Connection, keys: Keys, schedule: Schedule, model: str) -> None:
        self.own_shards: Collection[int] = ()
        self._connection = connection
        self._keys = keys
        self._schedule = schedule
        self._model = model

    def plan(
        self,
        stored: StoredLearner,
        change: Change,
        now: float,
        shard: int | None,
        spent: Collection[Booking],
    ) -> Write:
        """The write of a change that was made from `stored`.

        `shard` is the one from which its events came, or None if it is only a refresh. `spent` are
        bookings that this write uses up.
        """
        write = self._begin(stored.value, change.learner, announce=shard is not None)
        if spent:
            write.rebooking = Rebooking(change.learner, now, spent)
        for deck, queue in zip(change.decks, change.queues, strict=True):
            set_id = deck.log.set_id
            before = stored.decks[set_id]
            booked, refresh_at = before.booked, before.refresh_at
            if deck.log.data and _needs_booking(before, now + queue.true_for, spent):
                write.rebooking = write.rebooking or Rebooking(change.learner, now)
                owner = self._owner(booked, shard)
                due_at = now + queue.true_for
                booked = write.rebooking.move(set_id, booked, refresh_at, owner, due_at)
                refresh_at = due_at if owner in self.own_shards else 0.0

            job, extent = self._add_deck(write, set_id, deck.log.data, booked, before.extent)
            job.status = encode_status(status_of(deck, queue, self._model, now)).decode()
            job.queue = _scores_and_members(queue)
            write.result.decks[set_id] = StoredDeck(deck, booked, extent, refresh_at)
        return write

    def plan_erasure(
        self, stored: WholeLearner, erased: Erased, now: float, spent: Collection[Booking]
    ) -> Write:
        """A deck that is left keeps its queue, and is booked for a refresh at once."""
        write = self._begin(stored.value, erased.learner, announce=True)
        rebooking = write.rebooking = Rebooking(erased.learner, now, spent)
        for set_id, log in erased.logs.items():
            before = stored.decks[set_id]
            booked = before.booked if isinstance(before, DecodedDeck) else Booked()
            rebooking.cancel(set_id, booked, stored.learner.erased_until)
            if log:
                booked = rebooking.move(set_id, Booked(), 0.0, booked.shards[-1], now)
            self._add_deck(write, set_id, log, booked, None)
        return write

    async def save(self, writes: Sequence[Write]) -> list[bool]:
        """Whether each was saved. One is not if another writer has reached its learner first.

        After an OutageError or a DamagedStateError, any of them may have been saved.
        """
        await self._schedule.prepare([each.rebooking for each in writes if each.rebooking])
        replies = await self._connection.run(_SAVE, [(each.keys, each.job) for each in writes])
        saved = [each for each, reply in zip(writes, replies, strict=True) if reply]
        await self._schedule.finish([each.rebooking for each in saved if each.rebooking])
        return list(map(bool, replies))

    def _begin(self, expected: bytes, learner: Learner, announce: bool) -> Write:
        # The version is random, so that it cannot come round again after a failover.
        value = encode_learner(learner, os.urandom(_VERSION_BYTES))
        job = _LearnerJob(lua_string(expected), lua_string(value), announce, [])
        return Write([self._keys.learner(learner.user_id)], job, StoredLearner(learner, value, {}))

    def _add_deck(
        self, write: Write, set_id: str, log: bytes, booked: Booked, stored: Extent | None
    ) -> tuple[_DeckJob, Extent | None]:
        """Have the write bring a deck's string from `stored` to `log`, or delete an empty deck."""
        user_id = write.result.learner.user_id
        job, extent = _DeckJob(set_id, "delete"), None
        if log:
            job.offset, data, extent = encode_deck(log, booked, stored)
            job.data = lua_string(data)
            if stored is None:
                job.action = "replace"
            else:
                job.action = "patch" if extent.length == stored.length else "grow"
        write.job.decks.append(job)
        write.keys += self._keys.of_deck(user_id, set_id)
        if job.action in ("replace", "delete"):
            write.keys.append(self._keys.sets_of(user_id))
        return job, extent

    def _owner(self, booked: Booked, shard: int | None) -> int:
        """A deck stays with its shard while this replica owns that, and then follows its events."""
        if booked.shards and (shard is None or booked.shards[-1] in self.own_shards):
            return booked.shards[-1]
        assert shard is not None  # a deck that has a log has been booked
        return shard


def horizon(stored: StoredDeck, now: float) -> float:
    """How far ahead the deck's new queue need be true. A booking that is near is moved anyway."""
    booked_for = stored.refresh_at - now
    return booked_for if booked_for > _KEEP_BOOKING_SECONDS else FOREVER


def _needs_booking(stored: StoredDeck, true_until: float, spent: Collection[Booking]) -> bool:
    if abs(true_until - stored.refresh_at) > 0.001:
        return True
    return any(booking.ticket == stored.booked.ticket for booking in spent)


def _scores_and_members(queue: Queue) -> list[float | str]:
    arguments: list[Any] = [None] * (2 * len(queue.scores))
    arguments[::2] = queue.scores
    arguments[1::2] = queue.members
    return arguments


def status_of(deck: Deck, queue: Queue, model: str, now: float) -> Status:
    now_ms = int(now * 1000)
    exam_ms = deck.exam_at // 1000
    return Status(
        event_ids=deck.recent,
        scored_at=now_ms,
        model=model,
        unseen=queue.unseen,
        learning=queue.learning,
        mastered=queue.mastered,
        done=queue.mastered > 0 and queue.unseen == queue.learning == 0,
        due_at=now_ms + int(queue.due_in * 1000) if queue.due_in < FOREVER else None,
        exam_at=exam_ms if exam_ms > now_ms else None,
    )
