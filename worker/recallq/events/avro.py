"""Avro values, read with the schema that wrote them. Needs the `registry` extra."""

import io
import json
from collections.abc import Sequence
from typing import Any

import fastavro

from recallq.events import reasons
from recallq.events.event import BadEventError


class AvroSchema:
    """A schema of any top-level type, with the named types that it refers to."""

    def __init__(self, text: str, references: Sequence[str]) -> None:
        """Each of `references` must follow those that it refers to.

        Raises ValueError, with words that can follow the schema's name, if it cannot be used.
        """
        named: dict[str, Any] = {}
        try:
            parts = [fastavro.parse_schema(json.loads(each), named) for each in references]
            holder: Any = fastavro.parse_schema(_holder_of(json.loads(text)), named)
        except Exception:  # fastavro has no common base class for its errors
            raise ValueError("is not valid Avro") from None
        if _has_free_items([*parts, holder], named):
            raise ValueError("has an array of empty items, whose size nothing limits")
        self._holder = holder
        self._type = holder["fields"][0]["type"]

    def read(self, payload: bytes) -> Any:
        """The value that takes up the whole of `payload`. Raises BadEventError."""
        stream = io.BytesIO(payload)
        try:
            holder: Any = fastavro.schemaless_reader(stream, self._holder)
            if stream.tell() == len(payload):
                return holder["value"]
        except Exception:  # damaged bytes raise anything from EOFError to MemoryError
            pass
        raise BadEventError(reasons.MALFORMED, "The bytes do not match their Avro schema")

    def record_name(self, payload: bytes) -> str | None:
        """The full name of the record in a payload that `read` accepts; None for a map."""
        written = self._type
        if isinstance(written, list):  # A union's value starts with the number of its branch.
            branch: Any = fastavro.schemaless_reader(io.BytesIO(payload), "long")
            written = written[branch]
        return written if isinstance(written, str) else written.get("name")


def _holder_of(schema: Any) -> dict[str, Any]:
    """A record of one field, whose bytes are exactly those of that field.

    fastavro remembers the types that a schema refers to only if the schema is a record.
    """
    return {
        "type": "record",
        "name": "_RecallqHolder",
        "fields": [{"name": "value", "type": schema}],
    }


def _has_free_items(schema: Any, named: dict[str, Any]) -> bool:
    """Whether some array's items take no bytes, so that a tiny value could hold 2**63 of them."""
    if isinstance(schema, list):
        return any(_has_free_items(part, named) for part in schema)
    if not isinstance(schema, dict):
        return False
    if "items" in schema and _takes_no_bytes(schema["items"], named):
        return True
    inner_schemas = [schema.get(key) for key in ("type", "fields", "items", "values")]
    return _has_free_items(inner_schemas, named)


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str) and schema in named:
        # A record may hold itself, so a name is followed only once.
        others = dict(named)
        definition = others.pop(schema)
        return _takes_no_bytes(definition, others)
    if not isinstance(schema, dict):
        return bool(schema == "null")
    if "fields" in schema:
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return schema.get("size") == 0 or schema["type"] == "null"
