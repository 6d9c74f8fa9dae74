"""The one path by which decks change: load, merge, rank, write, and again after a lost race."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recallq.events.event import ANSWER, MICROSECONDS, Event
from recallq.models.protocol import Floats, Model
from recallq.settings import Settings
from recallq.store.backoff import back_off
from recallq.store.connection import Connection
from recallq.store.decks import DeckStore, Learners
from recallq.store.encoding import StoredDeck, StoredLearner
from recallq.store.keys import Keys
from recallq.store.patches import patches_for
from recallq.store.saving import encode_statuses, save
from recallq.store.schedule import Rescheduling
from recallq.stream.engine.cache import LearnerCache
from recallq.stream.engine.learning import Learning
from recallq.stream.engine.lineup import admit, line_up, named_decks
from recallq.stream.engine.work import Tally, Work
from recallq.study.catalog import Catalog
from recallq.study.crossing import FOREVER
from recallq.study.erasure import Erasures, Place
from recallq.study.merge import Merged, merge
from recallq.study.ranking import Ranker
from recallq.study.rankings import Rankings
from recallq.study.rows import RowFormat
from recallq.study.teaching import Observed, predict, teach
from recallq.study.term_table import TermTable

# An entry that is further off than this stays where it is, if it is soon enough for the new queue.
KEEP_ENTRY_SECONDS = 5.0


class Updater:
    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        model: Model,
        learning: Learning | None,
        cache: LearnerCache,
        clock: Callable[[], float],
    ) -> None:
        self._connection = connection
        self._keys = Keys(settings.namespace)
        self._fixed_model = model
        self._learning = learning
        self._cache = cache
        self._clock = clock
        self._decks = DeckStore(connection, self._keys, cache.sets)
        self._format = RowFormat(model)
        self._ranker = Ranker(self._format, settings.queue_size, settings.tolerance, settings.learn)

    @property
    def _model(self) -> Model:
        return self._fixed_model if self._learning is None else self._learning.model

    async def update(self, work: Work, own_shards: Collection[int], tally: Tally) -> None:
        """Returns once all of the work is in Redis. Safe to repeat after an OutageError."""
        losses = 0
        while work:
            await back_off(losses)
            try:
                work = await self._attempt(work, own_shards, tally)
            except BaseException:
                self._cache.drop(work.user_ids())
                raise
            losses += 1

    async def update_afresh(self, work: Work, own_shards: Collection[int], tally: Tally) -> None:
        """Like `update`, but trusting only the decks' logs: all else is derived again."""
        learners = self._cache.learners
        try:
            work, loaded = await self._load(work, learners, tally)
        except BaseException:
            self._cache.drop(work.user_ids())
            raise
        for user_id in loaded:
            learners[user_id].profile = b""
            for deck in learners[user_id].decks.values():
                deck.folded_by = ""
        await self.update(work, own_shards, tally)

    def rehearse(self) -> None:
        """Take a made-up learner through each step short of the write. Raises what they raise."""
        now = self._clock()
        learner = StoredLearner("rehearsal")
        deck = StoredDeck(learner, Catalog(TermTable(), "rehearsal"))
        answer = Event(ANSWER, learner.user_id, "rehearsal", "term", "id", int(now * MICROSECONDS))
        merged = merge([deck], [answer], [0], self._format)
        self._observe(merged)
        rankings = self._ranker.rank([deck], self._model, now)
        encode_statuses([deck], rankings, self._model.model, now)
        patches_for([deck], merged.changed)

    async def _attempt(self, work: Work, own_shards: Collection[int], tally: Tally) -> Work:
        """Returns the work of the learners whom another replica wrote first."""
        learners = self._cache.learners
        rescheduling = Rescheduling(self._connection, self._keys, work.spent)
        work, named, loaded = await self._gather(work, rescheduling, tally)
        batch, places = line_up(named, [learners[user_id] for user_id in work.erasures])
        events, kept_places, erased = admit(work, places[: len(work.events)], batch)
        merged = merge(batch.decks, events, kept_places, self._format)
        if self._learning:
            await self._learning.prepare(batch.decks, self._clock())
        predicted, observed = self._observe(merged)

        now = self._clock()
        shard_of = dict(zip(places, (each.partition for each in work.places), strict=False))
        rankings = self._rank(batch.decks, work, shard_of, own_shards, rescheduling, now)
        await rescheduling.prepare(now)
        statuses = encode_statuses(batch.decks, rankings, self._model.model, now)
        lost, resized = await save(
            self._connection, self._keys, batch, merged.changed, rankings, statuses, work.has_events
        )
        self._cache.drop(losers := {learner.user_id for learner in lost})
        unused = await rescheduling.finish(learners, now)  # now without the losers

        await self._learn(merged, predicted, observed, losers, tally)
        _count(tally, merged, erased, losers)
        if work.has_events:
            self._cache.note_use(batch.learners)
        grown = dict.fromkeys([*loaded, *(deck.learner.user_id for deck in resized)])
        self._cache.put([learners[each] for each in grown if each in learners], work.has_events)
        return work.of(losers, unused) if losers else Work()

    async def _gather(
        self, work: Work, rescheduling: Rescheduling, tally: Tally
    ) -> tuple[Work, list[StoredDeck], list[str]]:
        """The work that can be done, its decks after any erasure, and whose had to be read."""
        learners = self._cache.learners
        if not work.erasures:
            with suppress(KeyError):
                return work, named_decks(work, learners), []
        work, loaded = await self._load(work, learners, tally)
        for user_id, (erasure, place) in work.erasures.items():
            self._erase(learners[user_id], erasure, place, rescheduling)
        return work, named_decks(work, learners), loaded

    async def _load(self, work: Work, learners: Learners, tally: Tally) -> tuple[Work, list[str]]:
        """Read what is not in memory. Returns the work that can be done, and whose was read."""
        if work.events:  # not for a refresh, whose decks leave first
            self._cache.make_room({event.user_id for event in work.events})
        erased = await self._decks.list_decks(list(work.erasures), learners)
        work = replace(work, rescored=[*work.rescored, *erased])
        missing = [
            (user_id, set_id)
            for user_id, set_id in dict.fromkeys(work.decks())
            if user_id not in learners or set_id not in learners[user_id].decks
        ]
        damaged = await self._decks.load(missing, learners)
        # For an erasure, the empty deck deletes the damaged one.
        if damaged := {deck: why for deck, why in damaged.items() if deck[0] not in work.erasures}:
            tally.damaged |= damaged
            for user_id, set_id in damaged:
                del learners[user_id].decks[set_id]
            work = work.only([event[1:3] not in damaged for event in work.events])
            work.rescored = [deck for deck in work.rescored if deck not in damaged]
        return work, [*dict(missing), *work.erasures]

    def _erase(
        self, learner: StoredLearner, erasure: Event, place: Place, rescheduling: Rescheduling
    ) -> None:
        """Build each deck again from the events that the erasure leaves."""
        now = self._clock()
        erasures = learner.erasures = learner.erasures or Erasures()
        until_before = erasures.until
        held = {set_id: deck.events() for set_id, deck in learner.decks.items()}
        stored = [event for events in held.values() for event in events]
        removed = erasures.add(erasure, place, stored, int(now * MICROSECONDS))
        if not removed and erasures.until == until_before:
            return
        for set_id, old in learner.decks.items():
            rescheduling.erase(old, now)
            deck = StoredDeck(learner, old.catalog, shards=old.shards[-1:])
            left = [event for event in held[set_id] if event not in removed]
            merge([deck], left, [0] * len(left), self._format)
            deck.recent = [event_id for event_id in old.recent if event_id in deck.recent]
            learner.decks[set_id] = deck
        learner.erased_until = max(erasures.until, learner.erased_until + 1)
        learner.profile = b""

    def _observe(self, merged: Merged) -> tuple[Floats, Observed | None]:
        if not merged.events:
            return np.empty(0), None
        if self._learning and self._learning.live:
            observed = teach(self._learning.model, merged)
            return observed.lesson.predicted, observed
        return predict(self._model, merged), None

    async def _learn(
        self,
        merged: Merged,
        predicted: Floats,
        observed: Observed | None,
        losers: set[str],
        tally: Tally,
    ) -> None:
        """From the answers that were saved."""
        outcomes = merged.answers["score"]
        if losers:
            saved = np.flatnonzero([event.user_id not in losers for event in merged.events])
            predicted, outcomes = predicted[saved], outcomes[saved]
            observed = observed and observed.only(saved)
        if self._learning and observed:
            await self._learning.learn(observed)
        tally.predicted.append(predicted)
        tally.observed.append(outcomes)

    def _rank(
        self,
        decks: list[StoredDeck],
        work: Work,
        shard_of: dict[int, int],
        own_shards: Collection[int],
        rescheduling: Rescheduling,
        now: float,
    ) -> Rankings:
        """Rank the decks, and move those in the schedule whose entries no longer serve.

        `shard_of` gives, by its place, the shard from which a deck's events came.
        """
        kept_until = np.array([deck.refresh_at for deck in decks])
        if spent := {entry.ticket for entry in work.spent}:
            kept_until[np.array([deck.ticket in spent for deck in decks], bool)] = 0
        limits = np.where(kept_until > now + KEEP_ENTRY_SECONDS, kept_until - now, np.inf)
        rankings = self._ranker.rank(
            decks, self._model, now, np.minimum(limits, FOREVER), work.has_events
        )
        moved = np.flatnonzero(rankings.true_for < limits - 0.001)
        for place, at in zip(
            moved.tolist(), (now + rankings.true_for[moved]).tolist(), strict=True
        ):
            if not (deck := decks[place]).is_empty():
                shard = deck.shards[-1] if deck.shards else -1
                if shard not in own_shards:
                    shard = shard_of.get(place, shard)
                rescheduling.move(deck, shard, at, now)
                if shard not in own_shards:
                    deck.refresh_at = 0.0
        return rankings


def _count(tally: Tally, merged: Merged, erased: list[Event], losers: set[str]) -> None:
    """The losers' events are counted when they are tried again."""
    tally.conflicts += len(losers)
    tally.duplicates += sum(event.user_id not in losers for event in (*merged.duplicates, *erased))
    tally.late += sum(event.user_id not in losers for event in merged.late)
    tally.over_limit += [event for event in merged.refused if event.user_id not in losers]
