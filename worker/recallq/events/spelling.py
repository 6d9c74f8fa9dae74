"""Values as spreadsheets and other systems spell them, to the native spelling."""

from collections.abc import Callable, Mapping
from typing import Any, Final
from uuid import UUID

from recallq.events.event import ERASE, KINDS

# These mean "not given", except in an id: a learner or a term may well be called NA.
_BLANKS: Final = frozenset({"", "na", "n/a", "#n/a", "null", "none", "\\n"})
# A spreadsheet saves its truth values in the language of the desktop.
_TRUTH: Final = dict.fromkeys(("wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), True)
_TRUTH.update(dict.fromkeys(("falsch", "faux", "falso", "onwaar"), False))


def as_text(value: object) -> str:
    """One spelling for comparisons, so that 3 matches "3.0", and true matches "TRUE"."""
    return str(value).strip().casefold().removesuffix(".0")


def as_number(text: str) -> float | str:
    """The number in `text`, which may have a decimal comma or a percent sign; else `text`."""
    if text.endswith(",000"):  # As a count, "1,000" could be one or a thousand.
        return text
    number = text.replace(",", ".")
    if number.endswith("%"):  # An exponent rounds as the decimal does, and dividing may not.
        number = number.removesuffix("%").strip() + "e-2"
    try:
        return float(number)
    except ValueError:
        return text


def _as_truth(text: str) -> object:
    return _TRUTH[text] if text in _TRUTH else as_number(text)


def _as_score(text: str) -> float | str:
    """A score is at most 1, so its comma is always a decimal one."""
    return as_number(text.replace(",", "."))


def _as_name(text: str) -> str:
    return text.replace(" ", "_").replace("-", "_").replace("/", "_")


_READERS: Final[dict[str, Callable[[str], object]]] = {
    "correct": _as_truth,
    "score": _as_score,
    "grade": as_number,
    "trials": as_number,
    "choices": as_number,
    "type": _as_name,
    "direction": _as_name,
    "question_type": _as_name,
}


def respell(fields: Mapping[str, Any]) -> dict[str, Any]:
    """`fields` in native spelling. What is not understood is left for validation to refuse."""
    native = dict(fields)
    for name, value in fields.items():
        if isinstance(value, str):
            if name in _READERS:
                native[name] = _read(name, value)
        elif isinstance(value, UUID):
            native[name] = str(value)
    return native


def is_erase(fields: Mapping[str, Any]) -> bool:
    """Whether native fields, however they are spelled, are those of an erase."""
    return "type" in fields and as_text(fields["type"]) == KINDS[ERASE]


def _read(name: str, spelled: str) -> object:
    text = as_text(spelled)
    return None if text in _BLANKS else _READERS[name](text)
