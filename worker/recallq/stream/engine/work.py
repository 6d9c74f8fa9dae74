"""A batch of decks to bring up to date, and the account of what became of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from recallq.errors import DamagedStateError
from recallq.events.event import ERASE, Event
from recallq.models.protocol import Floats
from recallq.store.decks import DeckId
from recallq.store.schedule import Entry
from recallq.study.erasure import Place

REFRESHES_AT_ONCE = 512  # decks; answers wait for them
_ERASURES_AT_ONCE = 32  # each brings in all of its learner's decks


@dataclass
class Work:
    events: Sequence[Event] = ()  # of any kind but `erase`
    places: Sequence[Place] = ()  # where each came from
    erasures: dict[str, tuple[Event, Place]] = field(default_factory=dict)  # by user id
    rescored: Sequence[DeckId] = ()
    spent: list[Entry] = field(default_factory=list)  # of its decks, to leave the schedule

    def __bool__(self) -> bool:
        return bool(self.has_events or self.rescored)

    @property
    def has_events(self) -> bool:
        return bool(self.events or self.erasures)

    def decks(self) -> list[DeckId]:
        return [*[event[1:3] for event in self.events], *self.rescored]

    def user_ids(self) -> list[str]:
        return list(dict.fromkeys([*(user_id for user_id, _ in self.decks()), *self.erasures]))

    def only(self, kept: Sequence[bool]) -> "Work":
        """Without some of the events."""
        events, places = list(compress(self.events, kept)), list(compress(self.places, kept))
        return replace(self, events=events, places=places)

    def of(self, user_ids: Collection[str], also_spent: Sequence[Entry] = ()) -> "Work":
        return replace(
            self.only([event.user_id in user_ids for event in self.events]),
            erasures={user: each for user, each in self.erasures.items() if user in user_ids},
            rescored=[deck for deck in self.rescored if deck[0] in user_ids],
            spent=[entry for entry in self.spent if entry.user_id in user_ids] + [*also_spent],
        )


@dataclass
class Tally:
    duplicates: int = 0  # erased events count too
    late: int = 0
    conflicts: int = 0
    over_limit: list[Event] = field(default_factory=list)
    damaged: dict[DeckId, DamagedStateError] = field(default_factory=dict)
    failed: dict[str, Exception] = field(default_factory=dict)  # by user id
    predicted: list[Floats] = field(default_factory=list)
    observed: list[Floats] = field(default_factory=list)


def work_from_events(events: Sequence[Event], places: Sequence[Place]) -> Iterator[Work]:
    """In such an order that each erasure comes between its learner's events as it does here."""
    if not any(event.kind == ERASE for event in events):
        yield Work(events, places)
        return
    # Round n has each learner's events after their nth erasure, and then their next erasure.
    round_of: Counter[str] = Counter()
    others: dict[int, list[tuple[Event, Place]]] = defaultdict(list)
    erasures: dict[int, list[tuple[Event, Place]]] = defaultdict(list)
    for event, place in zip(events, places, strict=True):
        if event.kind == ERASE:
            erasures[round_of[event.user_id]].append((event, place))
            round_of[event.user_id] += 1
        else:
            others[round_of[event.user_id]].append((event, place))
    for number in range(len(erasures) + 1):
        yield Work([event for event, _ in others[number]], [place for _, place in others[number]])
        for start in range(0, len(erasures[number]), _ERASURES_AT_ONCE):
            some = erasures[number][start : start + _ERASURES_AT_ONCE]
            yield Work(erasures={event.user_id: (event, place) for event, place in some})


def work_from_decks(due: Collection[Entry], swept: Sequence[DeckId]) -> Iterator[Work]:
    entries: dict[DeckId, list[Entry]] = {}
    for entry in due:
        entries.setdefault(entry[:2], []).append(entry)
    decks = list(entries | dict.fromkeys(swept))
    for start in range(0, len(decks), REFRESHES_AT_ONCE):
        some = decks[start : start + REFRESHES_AT_ONCE]
        spent = [entry for deck in some for entry in entries.get(deck, ())]
        yield Work(rescored=some, spent=spent)
