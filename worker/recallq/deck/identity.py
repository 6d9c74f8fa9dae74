"""Which events count, and in what order. It depends only on which events exist.

Events are the same event if they have one user, set, term, id and source.
One event can arrive both with its source and without, as when a topic is read again after its
mapping has gained `event_source`. That must never make more events count than were published.
"""

from collections.abc import Collection, Iterable
from operator import attrgetter

from recallq.events.event import ANSWER, UNDO, VIEW, Event

PlainId = tuple[str, str, str, str]  # user, set, term and id
Identity = tuple[PlainId, str]  # and the source

# The sort key of the order in which events fold: by time, then by id, then by content.
fold_order = attrgetter(
    "at",
    "event_id",
    "term_id",
    "kind",
    "direction",
    "question_type",
    "choices",
    "score",
    "grade",
    "trials",
    "source",
)


def plain_id(event: Event) -> PlainId:
    return event.user_id, event.set_id, event.term_id, event.event_id


class Identities:
    """The identities of a set of events. They do not depend on the order in which it is given.

    An event without a source that equals one with a source in all else is a *copy* of it, and
    has its source. The other events without a source that share a copy's id were one event with
    that copy, so they have that source too. Undos are copied likewise, but each stands alone.
    """

    def __init__(self, events: Collection[Event]) -> None:
        self.copies: dict[Event, str] = {}  # with the source of each
        self._source_of_id: dict[PlainId, str] = {}
        with_source = [event for event in events if event.source]
        if not with_source:
            return
        without_source = {event for event in events if not event.source}
        if not without_source:
            return
        for event in sorted(with_source):  # In order, so that the same source is always chosen.
            if (copy := event._replace(source="")) in without_source:
                self.copies.setdefault(copy, event.source)
                if event.kind != UNDO:
                    self._source_of_id.setdefault(plain_id(event), event.source)

    def of(self, event: Event) -> Identity:
        """The identity of one of the events. That of an undo is the one that it names."""
        id_, source = plain_id(event), event.source
        if self.copies and not source:
            if event in self.copies:
                source = self.copies[event]
            elif event.kind != UNDO:
                source = self._source_of_id.get(id_, "")
        return id_, source


def standing(events: Iterable[Event]) -> list[Event]:
    """The answers and views that count, in the order in which they fold.

    Of those that share an identity, the earliest stands, unless an undo names it. An undo names
    its own source's event of its id if there is one, and otherwise every event of that id.
    """
    ordered = sorted(events, key=fold_order)
    identities = Identities(ordered)
    if identities.copies:
        ordered = [event for event in ordered if event not in identities.copies]

    earliest: dict[Identity, Event] = {}
    undone: set[Identity] = set()
    for event in ordered:
        if event.kind in (ANSWER, VIEW):
            earliest.setdefault(identities.of(event), event)
        elif event.kind == UNDO:
            undone.add(identities.of(event))
    if not undone:
        return list(earliest.values())

    undone_in_all_sources = {id_ for id_, _ in undone - earliest.keys()}
    return [
        event
        for identity, event in earliest.items()
        if identity not in undone and plain_id(event) not in undone_in_all_sources
    ]
