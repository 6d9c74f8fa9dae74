"""A record's key and headers, which a mapping may read and which name a set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final
from uuid import UUID

from recallq.events import reasons
from recallq.events.documents import as_document, find
from recallq.events.event import BadEventError
from recallq.events.messages import MAX_EVENT_BYTES, MAX_ID_BYTES
from recallq.events.reasons import FieldError, brief

if TYPE_CHECKING:
    from recallq.events.registry import Registry

Headers = Sequence[tuple[str, bytes | None]]

# How a mapping's paths name the key, a field of the key, and a header.
_KEY: Final = "$key"
_IN_KEY: Final = "$key."
_HEADER: Final = "$header."
# Confluent's serializers put a key's frame either in this header or ahead of the key.
_KEY_FRAME_HEADER: Final = "__key_schema_id"


def in_envelope(path: str) -> bool:
    """Say whether a mapping's path leads into the key or the headers."""
    return path == _KEY or path.startswith((_IN_KEY, _HEADER))


class Envelope:
    """Its methods raise BadEventError, or OutageError while the schema registry is away."""

    def __init__(self, key: bytes | None, headers: Headers, registry: "Registry | None") -> None:
        self._key = key
        self._headers = dict(headers)
        self._registry = registry

    def find(self, path: str) -> Any:
        """Return the value at a path for which `in_envelope` holds, or None."""
        if path.startswith(_HEADER):
            header = self._headers.get(path.removeprefix(_HEADER))
            return None if header is None else _text(header, path)
        key = self._read_key()
        if key is None:
            return None
        if path == _KEY:
            return _text(key, path) if isinstance(key, bytes) else key
        return find(as_document(key), path.removeprefix(_IN_KEY))

    def set_id(self) -> str | None:
        """Return the set that the key names, or None if there is no key."""
        key = self._read_key()
        if isinstance(key, dict) and "set_id" in key:
            key = key["set_id"]
        elif isinstance(key, dict) and len(key) == 1:
            (key,) = key.values()
        if key is None:
            return None
        if type(key) not in (bytes, str, int, UUID):
            expected = "should be an id, or a record with a set_id or with one field"
            raise FieldError(reasons.INVALID_FIELD, "key", f"{expected}; got {brief(key)}")
        data = key if isinstance(key, bytes) else str(key).encode()
        if len(data) > MAX_ID_BYTES:
            raise reasons.too_large("key", len(data), MAX_ID_BYTES)
        return _text(data, "key")

    def _read_key(self) -> Any:
        """Return a plain key's bytes, a framed key's decoded value, or None for an empty key."""
        if not self._key:
            return None
        if len(self._key) > MAX_EVENT_BYTES:
            raise reasons.too_large("key", len(self._key), MAX_EVENT_BYTES)
        frame = self._headers.get(_KEY_FRAME_HEADER) or b""
        if self._registry is None:
            if frame or self._key.startswith(b"\0"):
                raise reasons.needs_registry("key")
            return self._key
        try:
            return self._registry.read_key(frame + self._key)
        except BadEventError as error:
            raise FieldError(error.reason, "key", str(error)) from None


def _text(data: bytes, field: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise FieldError(reasons.INVALID_FIELD, field, "is not UTF-8") from None
