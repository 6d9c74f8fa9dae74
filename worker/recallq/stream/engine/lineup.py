"""From the ids in some work to its decks, in the order in which they are written."""

from collections.abc import Sequence
from itertools import compress
from operator import attrgetter

from recallq.events.event import Event
from recallq.models.groups import distinct
from recallq.store.decks import Learners
from recallq.store.encoding import StoredDeck, StoredLearner
from recallq.store.saving import Batch
from recallq.stream.engine.work import Work


def named_decks(work: Work, learners: Learners) -> list[StoredDeck]:
    """The deck of each event, then those to rescore. Raises KeyError if one is not in memory."""
    decks = [learners[event.user_id].decks[event.set_id] for event in work.events]
    return decks + [learners[user_id].decks[set_id] for user_id, set_id in work.rescored]


def line_up(named: list[StoredDeck], erased: list[StoredLearner]) -> tuple[Batch, list[int]]:
    """What to write, and the place in it of each deck named."""
    decks, places = distinct(named)
    owning, owners = distinct([deck.learner for deck in decks])
    if len(owning) < len(decks):
        order = owners.argsort(kind="stable")
        decks, owners = [decks[place] for place in order.tolist()], owners[order]
        places = order.argsort()[places]
    if erased:  # they may have no deck
        owning = list(dict.fromkeys([*owning, *erased]))
    return Batch(owning, decks, owners), places.tolist()


def unerased(
    events: Sequence[Event], places: list[int], batch: Batch
) -> tuple[Sequence[Event], list[int], list[Event]]:
    """The events that follow their learner's erasure, with their places; and the others."""
    if not any(map(attrgetter("erased_until"), batch.learners)):
        return events, places, []
    pairs = zip(events, places, strict=True)
    kept = [event.at > batch.decks[place].learner.erased_until for event, place in pairs]
    erased = [event for event, is_kept in zip(events, kept, strict=True) if not is_kept]
    return list(compress(events, kept)), list(compress(places, kept)), erased
