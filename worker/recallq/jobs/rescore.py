"""Walking over decks whose queues are out of date for a reason other than time.

An edit to a set reaches that set's decks. A change of model, settings or code, or lost writes,
reaches every deck. A walk yields a few decks at a time, and records its progress in Redis only when
it is resumed, by which time those decks have been written.
"""

from collections import deque
from collections.abc import AsyncGenerator
from typing import Final

import structlog

from recallq.pipeline import Pipeline
from recallq.store.load import DeckId
from recallq.store.shards import Ownership
from recallq.tasks import Task, tasks_for_decks

log = structlog.get_logger()

POLL_SECONDS: Final = 0.2
_DECKS_AT_ONCE: Final = 256  # roughly; answers wait for them
_CHANGES_AT_ONCE: Final = 64
_LEAST_PER_INDEX: Final = 10  # decks in one scan

Walk = AsyncGenerator[list[DeckId] | None, None]  # None says that there is nothing to do just now


class Rescore:
    name = "rescore"

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._ownership: Ownership | None = None
        self._walks: list[Walk] = []
        self._tasks: deque[Task] = deque()

    async def step(self) -> float:
        ownership = await self._pipeline.ownership()
        if ownership is None:
            return POLL_SECONDS
        if ownership is not self._ownership or not self._walks:
            self._ownership = ownership
            self._walks = [self._after_set_edits(ownership), self._after_other_scoring(ownership)]
            self._tasks.clear()

        if not self._tasks:
            # A walk that raises is finished, so they are put back only if neither does.
            walks, self._walks = self._walks, []
            found = [await anext(walk) for walk in walks]
            self._walks = walks
            if all(decks is None for decks in found):
                return POLL_SECONDS
            self._tasks += tasks_for_decks(deck for decks in found for deck in decks or ())
        if self._tasks:
            await self._pipeline.run_slice(self._tasks)
        return 0.0

    async def _after_set_edits(self, ownership: Ownership) -> Walk:
        """The owned shards' decks of each set that changes. It never ends.

        The lock is held while a set is reloaded, so any deck that was ranked by its old definition
        is in the index before the walk for the new one begins.
        """
        pipeline = self._pipeline
        reached = ownership.set_revisions
        while True:
            changes = await pipeline.sets.changes_after(min(reached.values()), _CHANGES_AT_ONCE)
            if not changes:
                yield None
                continue
            await pipeline.sets.reload(changes)
            cursors = {
                (set_id, shard): 0
                for set_id, revision in changes.items()
                for shard in ownership.shards
                if revision > reached[shard]
            }
            while cursors:
                count = max(_DECKS_AT_ONCE // len(cursors), _LEAST_PER_INDEX)
                cursors, decks = await pipeline.schedule.scan_indexes(cursors, count)
                yield decks

            last_revision = max(changes.values())
            behind = [shard for shard in ownership.shards if reached[shard] < last_revision]
            await pipeline.shards.set_revision(behind, last_revision)
            reached.update(dict.fromkeys(behind, last_revision))

    async def _after_other_scoring(self, ownership: Ownership) -> Walk:
        """Every deck of the shards that were last scored in another way. It never ends."""
        pipeline = self._pipeline
        while ownership.stale:
            shard = ownership.stale[0]
            cursor = 0
            while True:
                cursor, decks = await pipeline.schedule.scan_shard(shard, cursor, _DECKS_AT_ONCE)
                yield decks
                if not cursor:
                    break
            await pipeline.shards.set_scored_by([shard], ownership.scoring)
            ownership.stale.remove(shard)
            if not ownership.stale:
                log.info("every deck is rescored")
        while True:
            yield None
