"""Parsing a message into a document, and finding values in one.

A path is `a.b`, or `a.0.b` through a list, or `a."b.c"` for a name with a dot.
"""

import csv
from functools import cache
from typing import Any

from pydantic_core import from_json

from recallq.events import reasons
from recallq.events.event import BadEventError

# A message or a file's row, parsed but not yet validated.
Document = dict[str, Any]


def parse_json(data: bytes | str) -> Any:
    """Return any JSON value. Raises BadEventError."""
    try:
        return from_json(data)
    except ValueError as error:
        raise BadEventError(reasons.MALFORMED, f"Invalid JSON: {error}") from None


def parse_object(data: bytes | str) -> Document:
    """Return a JSON object. Raises BadEventError for any other JSON, and for what is not JSON."""
    document = parse_json(data)
    if not isinstance(document, dict):
        raise BadEventError(reasons.MALFORMED, "Not a JSON object")
    return document


def as_document(value: Any) -> Document:
    """Return the document in JSON bytes or in a decoded Avro value. Raises BadEventError."""
    if isinstance(value, bytes):
        return parse_object(value)
    if not isinstance(value, dict):
        raise BadEventError(reasons.MALFORMED, "Not an Avro record or a JSON object")
    return value


@cache
def steps(path: str) -> tuple[str, ...]:
    """Split a path at the dots that are outside quotes."""
    reader = csv.reader([path], delimiter=".")
    return tuple(next(reader, ()))


def find(document: Document, path: str) -> Any:
    """Return the value at `path`, or None. A flattened table may name a column by a whole path."""
    if path in document:
        return document[path]
    value: Any = document
    for step in steps(path):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
