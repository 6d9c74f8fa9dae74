"""A batch of decks to bring up to date, and the account of what became of it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from recallq.events.event import ERASE, Event
from recallq.models.protocol import Floats
from recallq.store.decks import DeckId
from recallq.store.encoding import UnreadableError
from recallq.store.schedule import Entry

REFRESHES_AT_ONCE = 512  # decks; answers wait for them
_ERASURES_AT_ONCE = 32  # each brings in all of its learner's decks


@dataclass
class Work:
    events: Sequence[Event] = ()  # of any kind but `erase`
    shards: Sequence[int] = ()  # where each came from
    erasures: dict[str, int] = field(default_factory=dict)  # user id to erased-until time
    rescored: Sequence[DeckId] = ()
    spent: list[Entry] = field(default_factory=list)  # of its decks, to leave the schedule

    def __bool__(self) -> bool:
        return bool(self.has_events or self.rescored)

    @property
    def has_events(self) -> bool:
        return bool(self.events or self.erasures)

    def decks(self) -> list[DeckId]:
        return [*[event[1:3] for event in self.events], *self.rescored]

    def only(self, kept: Sequence[bool]) -> "Work":
        """Without some of the events."""
        events, shards = list(compress(self.events, kept)), list(compress(self.shards, kept))
        return replace(self, events=events, shards=shards)

    def of(self, user_ids: Collection[str], also_spent: list[Entry]) -> "Work":
        return replace(
            self.only([event.user_id in user_ids for event in self.events]),
            erasures={user: until for user, until in self.erasures.items() if user in user_ids},
            rescored=[deck for deck in self.rescored if deck[0] in user_ids],
            spent=[entry for entry in self.spent if entry.user_id in user_ids] + also_spent,
        )


@dataclass
class Tally:
    duplicates: int = 0  # erased events count too
    late: int = 0
    conflicts: int = 0
    over_limit: list[Event] = field(default_factory=list)
    damaged: dict[DeckId, UnreadableError] = field(default_factory=dict)
    predicted: list[Floats] = field(default_factory=list)
    observed: list[Floats] = field(default_factory=list)


def work_from_events(events: Sequence[Event], shards: Sequence[int]) -> Iterator[Work]:
    """Erasures come first, which saves applying what they rule out."""
    work = Work(events, shards)
    if ERASE in (kinds := [event.kind for event in events]):
        erasures = sorted((event.at, event.user_id) for event in events if event.kind == ERASE)
        for start in range(0, len(erasures), _ERASURES_AT_ONCE):
            some = erasures[start : start + _ERASURES_AT_ONCE]
            yield Work(erasures={user_id: until for until, user_id in some})
        work = work.only([kind != ERASE for kind in kinds])
    yield work


def work_from_decks(due: Collection[Entry], swept: Sequence[DeckId]) -> Iterator[Work]:
    entries: dict[DeckId, list[Entry]] = {}
    for entry in due:
        entries.setdefault(entry[:2], []).append(entry)
    decks = list(entries | dict.fromkeys(swept))
    for start in range(0, len(decks), REFRESHES_AT_ONCE):
        some = decks[start : start + REFRESHES_AT_ONCE]
        spent = [entry for deck in some for entry in entries.get(deck, ())]
        yield Work(rescored=some, spent=spent)
