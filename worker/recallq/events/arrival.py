"""An event as it comes to the worker."""

import msgspec

from recallq.events.event import Event


class Arrival(msgspec.Struct, frozen=True, gc=False):
    """An event, with where and when its record entered Kafka's log."""

    event: Event
    partition: int
    offset: int = 0
    topic_id: int = 0  # tells the topic from an earlier one of the same name, and from a mirror
    stamp: int | None = None  # the record's time, in epoch microseconds
    by_broker: bool = True  # whether the stamp is the broker's and not the producer's
    origin: tuple[int, int] | None = None  # of a replayed dead letter: its partition and offset
