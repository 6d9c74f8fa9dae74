"""Dividing work into tasks, each for one learner and small enough to do at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final

import msgspec

from recallq.events.arrival import Arrival
from recallq.events.event import ERASE
from recallq.store.load import DeckId
from recallq.store.schedule import Booking

MOST_DECKS: Final = 4  # in a task, since each may be of a set at the limit of its size

ArrivalsBySet = dict[str, list[Arrival]]


class Task(msgspec.Struct, gc=False):
    """Either some of a learner's decks to bring up to date, or an erasure."""

    user_id: str
    decks: ArrivalsBySet = {}  # a deck with no arrivals is only ranked again
    erasure: Arrival | None = None
    shard: int | None = None  # from which its arrivals came
    spent: dict[Booking, float] = {}  # the bookings that it uses up, and when each fell due
    losses: int = 0  # how many races it has lost
    is_suspect: bool = False  # it may be what made a slice fail, so it runs alone

    def arrivals(self) -> list[Arrival]:
        if self.erasure:
            return [self.erasure]
        return [arrival for arrivals in self.decks.values() for arrival in arrivals]

    def as_suspects(self) -> list["Task"]:
        """One task for each of its decks."""
        if self.erasure:
            return [msgspec.structs.replace(self, is_suspect=True)]
        return [
            Task(
                self.user_id,
                {set_id: arrivals},
                shard=self.shard,
                spent={each: at for each, at in self.spent.items() if each.set_id == set_id},
                is_suspect=True,
            )
            for set_id, arrivals in self.decks.items()
        ]


def tasks_for_arrivals(arrivals: Iterable[Arrival]) -> list[Task]:
    """Each erasure comes between its learner's other events as it does here."""
    by_user: dict[str, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        by_user[arrival.event.user_id].append(arrival)
    return _in_rounds(_tasks_of(user_id, own) for user_id, own in by_user.items())


def tasks_for_decks(deck_ids: Iterable[DeckId], due: Mapping[Booking, float] = {}) -> list[Task]:
    """Tasks that rank these decks again, and those of the `due` bookings."""
    by_user: dict[str, ArrivalsBySet] = defaultdict(dict)
    for user_id, set_id in deck_ids:
        by_user[user_id][set_id] = []
    for booking in due:
        by_user[booking.user_id][booking.set_id] = []
    tasks = _in_rounds(_divided(user_id, decks, None) for user_id, decks in by_user.items())

    task_of = {(task.user_id, set_id): task for task in tasks for set_id in task.decks}
    for booking, due_at in due.items():
        task_of[booking.user_id, booking.set_id].spent[booking] = due_at
    return tasks


def _tasks_of(user_id: str, arrivals: Sequence[Arrival]) -> list[Task]:
    shard = arrivals[-1].partition
    tasks = []
    decks: ArrivalsBySet = {}
    for arrival in arrivals:
        if arrival.event.kind == ERASE:
            tasks += _divided(user_id, decks, shard)
            tasks.append(Task(user_id, erasure=arrival))
            decks = {}
        else:
            decks.setdefault(arrival.event.set_id, []).append(arrival)
    return tasks + _divided(user_id, decks, shard)


def _divided(user_id: str, decks: ArrivalsBySet, shard: int | None) -> list[Task]:
    if len(decks) <= MOST_DECKS:
        return [Task(user_id, decks, None, shard)] if decks else []
    items = list(decks.items())
    starts = range(0, len(items), MOST_DECKS)
    return [Task(user_id, dict(items[start : start + MOST_DECKS]), None, shard) for start in starts]


def _in_rounds(tasks_by_learner: Iterator[list[Task]]) -> list[Task]:
    """Every learner's first task, then every learner's second, and so on."""
    rounds: list[list[Task]] = []
    for tasks in tasks_by_learner:
        for number, task in enumerate(tasks):
            if number == len(rounds):
                rounds.append([])
            rounds[number].append(task)
    return [task for tasks in rounds for task in tasks]
