"""From the ids in some work to its decks, in the order in which they are written."""

from typing import NamedTuple

from recallq.events.event import Event
from recallq.models.groups import distinct
from recallq.store.decks import Learners
from recallq.store.encoding import StoredDeck, StoredLearner
from recallq.store.saving import Batch
from recallq.stream.engine.work import Work
from recallq.study.erasure import Erasures


class Admitted(NamedTuple):
    events: list[Event]
    positions: list[int]  # of their decks in the batch
    erased: list[Event]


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


def admit(work: Work, positions: list[int], batch: Batch) -> Admitted:
    """Part the events that an erasure covers from the others, and note where those came from.

    `positions` gives each event's deck in the batch.
    """
    by_broker = all(place.by_broker for place in work.places)
    if by_broker and not any(learner.erasures for learner in batch.learners):
        return Admitted(list(work.events), positions, [])
    admitted = Admitted([], [], [])
    for event, place, position in zip(work.events, work.places, positions, strict=True):
        learner = batch.decks[position].learner
        if learner.erasures and learner.erasures.covers(event, place):
            admitted.erased.append(event)
            continue
        admitted.events.append(event)
        admitted.positions.append(position)
        if not place.by_broker:
            learner.erasures = learner.erasures or Erasures()
            learner.erasures.note(event, place)
    return admitted
