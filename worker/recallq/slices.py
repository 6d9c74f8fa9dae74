"""Choosing how many tasks to do at once, and having their decks in memory."""

from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from recallq.deck.catalog import Catalog
from recallq.events.event import OPEN
from recallq.store.cache import LearnerCache
from recallq.store.format import StoredLearner
from recallq.store.load import DeckId, Loader
from recallq.store.sets import SetStore
from recallq.tasks import Task

MOST_LEARNERS: Final = 1024
# In bytes of a log: about 65,000 answers, which the slowest model reads and folds in 40 ms.
MOST_WEIGHT: Final = 2 * 2**20


class Slice(NamedTuple):
    learners: list[StoredLearner]  # one for each of the first tasks, with that task's decks
    catalogs: set[Catalog]


def next_candidates(tasks: Iterable[Task]) -> list[Task]:
    """The first tasks, as far as they can share a slice. An erasure or a suspect has its own."""
    candidates: dict[str, Task] = {}
    for task in tasks:
        if task.erasure or task.is_suspect:
            return list(candidates.values()) or [task]
        if task.user_id in candidates or len(candidates) == MOST_LEARNERS:
            break
        candidates[task.user_id] = task
    return list(candidates.values())


async def load_slice(
    tasks: Sequence[Task], cache: LearnerCache, loader: Loader, sets: SetStore
) -> Slice:
    """The decks of as many of these tasks as fit in a slice, and of the first in any case.

    Their catalogs then include every term that the tasks' events name.
    """
    held, missing = _look_up(tasks, cache)
    weights = await loader.weigh(missing) if missing else {}
    tasks = tasks[: _how_many_fit(tasks, held, weights)]

    wanted: dict[str, list[str]] = {}
    user_ids = {task.user_id for task in tasks} if missing else ()
    for user_id, set_id in missing:
        if user_id in user_ids:
            wanted.setdefault(user_id, []).append(set_id)
    if wanted:
        held |= await loader.load(wanted, held)

    loaded = Slice([], set())
    for task in tasks:
        stored = held[task.user_id]
        loaded.learners.append(stored)
        for set_id, arrivals in task.decks.items():
            catalog = stored.decks[set_id].deck.catalog
            loaded.catalogs.add(catalog)
            for arrival in arrivals:
                event = arrival.event
                if event.term_id not in catalog.numbers and event.kind != OPEN:
                    sets.include(catalog, [each.event.term_id for each in arrivals])
    return loaded


def _look_up(
    tasks: Sequence[Task], cache: LearnerCache
) -> tuple[dict[str, StoredLearner], list[DeckId]]:
    """The learners who are in memory, and the decks that are not."""
    held = {}
    missing = []
    for task in tasks:
        stored = cache.get(task.user_id)
        if stored:
            held[task.user_id] = stored
        for set_id in task.decks:
            if not stored or set_id not in stored.decks:
                missing.append((task.user_id, set_id))
    return held, missing


def _how_many_fit(
    tasks: Sequence[Task], held: dict[str, StoredLearner], weights: dict[DeckId, int]
) -> int:
    total = 0
    for count, task in enumerate(tasks):
        for set_id in task.decks:
            weight = weights.get((task.user_id, set_id)) if weights else None
            if weight is None:  # It is in memory, so it need not be read or folded.
                weight = held[task.user_id].decks[set_id].size // 4
            total += weight
        if count and total > MOST_WEIGHT:
            return count
    return len(tasks)
