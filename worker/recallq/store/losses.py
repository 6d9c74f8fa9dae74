"""Records that Redis needs and Kafka no longer has. Each is listed until it is acknowledged."""

from collections.abc import Iterable
from typing import Final, NamedTuple

import msgspec

from recallq.store.commands import read, write
from recallq.store.connection import Connection
from recallq.store.keys import Keys

_OPEN: Final = b"open"
_ACKNOWLEDGED: Final = b"acknowledged"


class Loss(NamedTuple):
    topic: str
    partition: int
    first_offset: int
    end_offset: int  # exclusive: the oldest offset that Kafka still had


_decode = msgspec.json.Decoder(Loss).decode


class Losses:
    """Its methods raise OutageError."""

    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection = connection
        self._key = Keys(namespace).losses

    async def record(self, losses: Iterable[Loss]) -> None:
        """A loss that was acknowledged before any worker met it stays acknowledged."""
        commands = [("HSETNX", self._key, msgspec.json.encode(loss), _OPEN) for loss in losses]
        await write(self._connection, commands)

    async def acknowledge(self, losses: Iterable[Loss]) -> None:
        fields = map(msgspec.json.encode, losses)
        commands = [("HSET", self._key, field, _ACKNOWLEDGED) for field in fields]
        await write(self._connection, commands)

    async def unacknowledged(self, unrecorded: Iterable[Loss] = ()) -> list[Loss]:
        """Of those that workers have recorded, and of `unrecorded`."""
        (reply,) = await read(self._connection, [("HGETALL", self._key)])
        states = dict.fromkeys(unrecorded, _OPEN)
        states.update(zip(map(_decode, reply[::2]), reply[1::2], strict=True))
        return sorted(loss for loss, state in states.items() if state == _OPEN)
