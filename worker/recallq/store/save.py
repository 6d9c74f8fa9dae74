"""Writing a learner's change: their decks, queues and statuses, in one atomic step.

Planning a write alters nothing. What it returns counts as stored only once `save` says so.
"""

import itertools
import secrets
from collections.abc import Collection, Sequence
from typing import Any, Final

import msgspec

from recallq.deck.erase import Erased
from recallq.deck.rank import FOREVER, Queue
from recallq.deck.update import Change
from recallq.deck.values import Deck, Learner
from recallq.store.connection import Connection, Part, Script, lua_string, packed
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


class _DeckPart(msgspec.Struct, gc=False, array_like=True):
    """What lua/save.lua is told of one deck."""

    set_id: str
    action: str  # "patch", "grow", "replace" or "delete"
    offset: int = 0
    data: Any = ""
    status: str = ""  # empty to leave the status and the queue as they are
    queue: Sequence[float | str] = ()  # scores and members in turn


class _LearnerPart(msgspec.Struct, gc=False, array_like=True):
    expected: Any
    value: Any
    announce: bool
    decks: list[_DeckPart]


class Write(msgspec.Struct, gc=False):
    part: Part  # ready to send
    learner: Learner
    value: bytes  # of the learner's key
    decks: tuple[StoredDeck, ...]
    rebooking: Rebooking | None


class Saver:
    def __init__(self, connection: Connection, keys: Keys, schedule: Schedule, model: str) -> None:
        self.own_shards: Collection[int] = ()
        self._connection = connection
        self._keys = keys
        self._schedule = schedule
        self._model = model
        # Versions start at random, so that none comes round again after a failover or a restart.
        self._versions = itertools.count(secrets.randbits(8 * _VERSION_BYTES - 1))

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
        rebooking = Rebooking(change.learner, now, spent) if spent else None
        parts = []
        decks = []
        for deck, queue in zip(change.decks, change.queues, strict=True):
            log = deck.log
            before = stored.decks[log.set_id]
            booked, refresh_at = before.booked, before.refresh_at
            due_at = now + queue.true_for
            if log.size and _needs_booking(before, due_at, spent):
                rebooking = rebooking or Rebooking(change.learner, now)
                owner = self._owner(booked, shard)
                booked = rebooking.move(log.set_id, booked, refresh_at, owner, due_at)
                refresh_at = due_at if owner in self.own_shards else 0.0

            if rebooking:
                rebooking.unlist_strays(log.set_id, booked)

            new = log.data_after(before.extent.log_size if before.extent else 0)
            deck_part, extent = _deck_part(log.set_id, new, booked, before.extent)
            deck_part.status = encode_status(status_of(deck, queue, self._model, now)).decode()
            deck_part.queue = _scores_and_members(queue)
            parts.append(deck_part)
            kept = deck.without_entries()
            decks.append(StoredDeck(kept, kept.size, booked, extent, refresh_at))

        part, value = self._learner_part(stored.value, change.learner, parts, shard is not None)
        return Write(part, change.learner, value, tuple(decks), rebooking)

    def plan_erasure(
        self, stored: WholeLearner, erased: Erased, now: float, spent: Collection[Booking]
    ) -> Write:
        """A deck that is left keeps its queue, and is booked for a refresh at once."""
        rebooking = Rebooking(erased.learner, now, spent)
        parts = []
        for set_id, log in erased.logs.items():
            before = stored.decks[set_id]
            booked = before.booked if isinstance(before, DecodedDeck) else Booked()
            rebooking.cancel(set_id, booked, stored.learner.erased_until)
            if log:
                booked = rebooking.move(set_id, Booked(), 0.0, booked.shards[-1], now)
            deck_part, _ = _deck_part(set_id, log, booked, None)
            parts.append(deck_part)
        for set_id in {booking.set_id for booking in spent} - stored.decks.keys():
            rebooking.unlist_strays(set_id, Booked())

        part, value = self._learner_part(stored.value, erased.learner, parts, announce=True)
        return Write(part, erased.learner, value, (), rebooking)

    async def save(self, writes: Sequence[Write]) -> list[bool]:
        """Whether each was saved. One is not if another writer has reached its learner first.

        After an OutageError or a DamagedStateError, any of them may have been saved.
        """
        await self._schedule.prepare([each.rebooking for each in writes if each.rebooking])
        replies = await self._connection.run(_SAVE, [each.part for each in writes])
        saved = itertools.compress(writes, replies)
        await self._schedule.finish([each.rebooking for each in saved if each.rebooking])
        return list(map(bool, replies))

    def _learner_part(
        self, expected: bytes, learner: Learner, decks: list[_DeckPart], announce: bool
    ) -> tuple[Part, bytes]:
        """The part, and the value that it gives the learner's key."""
        keys = [self._keys.learner(learner.user_id)]
        for deck in decks:
            keys += self._keys.of_deck(learner.user_id, deck.set_id)
            if deck.action in ("replace", "delete"):
                keys.append(self._keys.sets_of(learner.user_id))
        value = encode_learner(learner, next(self._versions).to_bytes(_VERSION_BYTES))
        part = _LearnerPart(lua_string(expected), lua_string(value), announce, decks)
        return (keys, packed(part)), value

    def _owner(self, booked: Booked, shard: int | None) -> int:
        """A deck stays with its shard while this replica owns that, and then follows its events."""
        if booked.shards and (shard is None or booked.shards[-1] in self.own_shards):
            return booked.shards[-1]
        assert shard is not None  # a deck that has a log has been booked
        return shard


def _deck_part(
    set_id: str, new: bytes, booked: Booked, stored: Extent | None
) -> tuple[_DeckPart, Extent | None]:
    """Append `new` to what is `stored` of a log. A deck that has neither is deleted."""
    if not (stored or new):
        return _DeckPart(set_id, "delete"), None
    offset, data, extent = encode_deck(new, booked, stored)
    action = "replace"
    if stored:
        action = "patch" if extent.length == stored.length else "grow"
    return _DeckPart(set_id, action, offset, lua_string(data)), extent


def horizon(stored: StoredDeck, now: float) -> float:
    """How far ahead the deck's new queue need be true. A booking that is near is moved anyway."""
    booked_for = stored.refresh_at - now
    return booked_for if booked_for > _KEEP_BOOKING_SECONDS else FOREVER


def _needs_booking(stored: StoredDeck, true_until: float, spent: Collection[Booking]) -> bool:
    if abs(true_until - stored.refresh_at) > 0.001:
        return True
    return bool(spent) and any(booking.ticket == stored.booked.ticket for booking in spent)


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
