"""How one rule of a mapping file reads its field from a document."""

from typing import Any

from recallq.events import reasons
from recallq.events.documents import Document, find
from recallq.events.mapping_file import Rule
from recallq.events.reasons import FieldError, brief
from recallq.events.spelling import as_number, as_text


class FieldReader:
    """A rule, ready to apply. Its parts are copied, as a pydantic model is slow to read."""

    def __init__(self, field: str, rule: Rule) -> None:
        self.field = field
        self._rule = rule
        self._paths = rule.paths
        self._unless = rule.unless
        self._fallback = rule.default if rule.paths else rule.constant
        self._converts = rule.values is not None or rule.out_of is not None or rule.integer

    def read(self, document: Document) -> Any:
        """Return the field's value, or None. Raises FieldError if it cannot be converted."""
        if self._unless and find(document, self._unless) is not None:
            return None
        for path in self._paths:
            value = find(document, path)
            if value is not None:
                return self._convert(value, document) if self._converts else value
        return self._fallback

    def read_as_given(self, document: Document) -> Any:
        """Return what the document itself holds for the field, with no default or conversion."""
        if self._unless and find(document, self._unless) is not None:
            return None
        for path in self._paths:
            value = find(document, path)
            if value not in (None, ""):
                return value
        return None

    def _convert(self, given: Any, document: Document) -> Any:
        rule = self._rule
        value = given
        if rule.values is not None:
            value = rule.values.get(as_text(given), rule.otherwise)
            if value is None:
                raise self._invalid(f"{brief(given)} is not among the mapping's values")
        if isinstance(rule.out_of, str):
            return self._share(value, find(document, rule.out_of))
        if rule.out_of is not None:
            return self._share(value, rule.out_of)
        if rule.integer:
            return self._digits(value)
        return value

    def _share(self, part: object, whole: object) -> float:
        numerator = as_number(str(part))
        denominator = as_number(str(whole))
        if isinstance(numerator, float) and isinstance(denominator, float) and denominator > 0:
            return numerator / denominator
        raise self._invalid(f"cannot take {brief(part)} out of {brief(whole)}")

    def _digits(self, value: object) -> str:
        text = as_text(value)
        if text.isascii() and text.isdigit():
            return text
        cause = "a spreadsheet may have reformatted it"
        raise self._invalid(f"{brief(value)} should be plain digits: {cause}")

    def _invalid(self, problem: str) -> FieldError:
        return FieldError(reasons.INVALID_FIELD, self.field, problem)
