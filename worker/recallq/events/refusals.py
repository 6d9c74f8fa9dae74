"""Pydantic's complaints about a message, as errors that name one field and one problem."""

from collections.abc import Sequence

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from recallq.events import reasons
from recallq.events.event import ERASE, KINDS, BadEventError
from recallq.events.messages import SET_AND_TERM
from recallq.events.reasons import FieldError, brief


def event_refusal(error: ValidationError) -> BadEventError:
    """Return the first problem that a message has as the type of event that it claims to be.

    Pydantic tries a message as an answer and then as the type that it names, and reports both
    attempts. A problem's location is ("Answer", field) in one, and (union, type, field) in the
    other.
    """
    problems = error.errors(include_url=False)
    names_another_type = any(problem["loc"] == ("Answer", "type") for problem in problems)
    if not names_another_type:
        problem = problems[0]
        return _refusal(problem, place=problem["loc"][1:])

    problem = next(problem for problem in problems if problem["loc"][0] != "Answer")
    if problem["type"].startswith("union_tag"):
        return _invalid("type", f"should be one of {', '.join(KINDS)}", problem["input"]["type"])
    _union, kind, *place = problem["loc"]
    if kind == KINDS[ERASE] and place[0] in SET_AND_TERM:
        expected = "should be left out, as an erase removes all of a learner's sets"
        return _invalid(str(place[0]), expected, problem["input"])
    return _refusal(problem, place)


def set_refusal(error: ValidationError) -> BadEventError:
    """Return the first problem with a set's definition."""
    problem = error.errors(include_url=False)[0]
    return _refusal(problem, place=problem["loc"])


def _refusal(problem: ErrorDetails, place: Sequence[str | int]) -> BadEventError:
    """`place` starts with the field to blame, and is empty if the whole message is to blame."""
    if problem["type"] == "json_invalid":
        return BadEventError(reasons.MALFORMED, problem["msg"])
    if not place:
        return BadEventError(reasons.MALFORMED, "Not a JSON object")
    field = str(place[0])
    if problem["type"] == "missing":
        return reasons.missing(field)
    expected = problem["msg"].removeprefix("Input ").removesuffix(", unable to interpret input")
    if problem["type"] in ("too_long", "string_too_long"):
        return FieldError(reasons.TOO_LARGE, field, expected)
    return _invalid(field, expected, problem["input"])


def _invalid(field: str, expected: str, given: object) -> FieldError:
    return FieldError(reasons.INVALID_FIELD, field, f"{expected}; got {brief(given)}")
