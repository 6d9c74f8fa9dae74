"""A set's definition, from its message."""

from typing import Any, Final

from pydantic import TypeAdapter, ValidationError

from recallq.events import reasons
from recallq.events.event import DIRECTIONS, FORWARD, TermSet
from recallq.events.messages import SetDefinition, check_id_size
from recallq.events.reasons import FieldError, brief
from recallq.events.refusals import set_refusal

_DEFINITION: Final = TypeAdapter(SetDefinition).validator


def set_from_fields(fields: Any, key: str | None = None) -> TermSet:
    """Return the set that a parsed message defines. Raises BadEventError.

    `key` is the set that the record's key names. It stands in for a missing `set_id`, and must
    agree with one that is given.
    """
    try:
        message = _DEFINITION.validate_python(fields, strict=True)
    except ValidationError as error:
        raise set_refusal(error) from None

    set_id = message.get("set_id") or key
    if not set_id:
        raise reasons.missing("set_id")
    check_id_size(set_id, "set_id")
    if key and key != set_id:
        problem = f"{brief(set_id)} differs from the record's key {brief(key)}"
        raise FieldError(reasons.INVALID_FIELD, "set_id", problem)

    terms = tuple(dict.fromkeys(message["terms"]))
    for term in terms:
        check_id_size(term, "terms")

    names = message.get("directions") or [DIRECTIONS[FORWARD]]
    directions = tuple(code for code, name in enumerate(DIRECTIONS) if name in names)
    return TermSet(set_id=set_id, terms=terms, directions=directions)
