"""Which events are the same event: those with one user, set, term, id and source.

One event can arrive both with its source and without, as when a topic is read again after its
mapping has gained `event_source`. That must never make more events count than were published.
"""

from collections.abc import Collection

from recallq.events.event import UNDO, Event

PlainId = tuple[str, str, str, str]  # user, set, term and id
Identity = tuple[PlainId, str]  # and the source


def plain_id(event: Event) -> PlainId:
    return event[1:5]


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
