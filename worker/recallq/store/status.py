"""A deck's status. It stands apart from the other encodings so that clients need no NumPy."""

import msgspec

from recallq.errors import DamagedStateError


class Status(msgspec.Struct, gc=False):
    """What clients read beside the queue. Times are epoch milliseconds."""

    event_ids: tuple[str, ...]
    scored_at: int
    model: str
    unseen: int
    learning: int
    mastered: int
    done: bool
    due_at: int | None
    exam_at: int | None


encode_status = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Status).decode


def decode_status(data: bytes) -> Status:
    """Raises DamagedStateError."""
    try:
        return _decode(data)
    except ValueError:
        raise DamagedStateError("the stored status is damaged: the next event mends it") from None
