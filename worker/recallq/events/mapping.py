"""A platform's own messages to native fields."""

from base64 import b64decode
from collections.abc import Callable, Container, Iterable
from typing import Any

from recallq.events import reasons, xapi
from recallq.events.documents import Document, find, parse_object, steps
from recallq.events.envelope import in_envelope
from recallq.events.event import BadEventError
from recallq.events.mapping_file import XAPI, MappingFile, Rule, read_mapping_file
from recallq.events.messages import FIELDS, SET_AND_TERM
from recallq.events.reasons import FieldError, brief
from recallq.events.spelling import as_number, as_text, is_erase


class Mapping:
    """A mapping file, ready to apply."""

    def __init__(self, file: MappingFile) -> None:
        self.file = file
        filters = [
            (path, frozenset(map(as_text, values)), wanted)
            for table, wanted in ((file.keep, True), (file.skip, False))
            for path, values in table.items()
        ]
        # Filters that need no decoding come first, as other events' data may not be JSON at all.
        self._filters = [test for test in filters if not _is_under(test[0], file.base64)]
        self._decoded_filters = [test for test in filters if _is_under(test[0], file.base64)]
        prefix = "" if file.native == "." else f"{file.native}."
        always_mapped = {name for name, rule in file.fields.items() if rule.unless is None}
        native = [name for name in FIELDS if file.native and name not in always_mapped]
        self._native_paths = [(name, prefix + name) for name in native]
        self._native = file.native
        rules = dict(file.fields)
        type_rule = rules.pop("type", None)
        self._read_type = _reader("type", type_rule) if type_rule else None
        self._readers = [(name, _reader(name, rule)) for name, rule in rules.items()]
        self._erase_readers = [(name, _erase_reader(name, rule)) for name, rule in rules.items()]
        # For each native field, the paths that it is read from.
        self.sources = {name: [path] for name, path in self._native_paths}
        self.sources.update({name: rule.paths for name, rule in file.fields.items()})
        divisors = [rule.out_of for rule in file.fields.values() if isinstance(rule.out_of, str)]
        self.paths = {*file.keep, *file.skip, *divisors}.union(*self.sources.values())
        self.paths.update(path for _, path in self._native_paths)
        self.paths.update(rule.unless for rule in file.fields.values() if rule.unless)
        self.paths.update(file.base64.values())
        self.envelope_paths = [path for path in self.paths if in_envelope(path)]
        self._envelope_filters = [test for test in self._filters if in_envelope(test[0])]

    def top_names(self) -> set[str]:
        """The names of the columns that a table could supply values in."""
        return self.paths | {step for path in self.paths for step in steps(path)[:1]}

    def skips_envelope(self, envelope: Document) -> bool:
        """Whether the key and headers alone rule a record out, whatever its value holds."""
        return _fails(envelope, self._envelope_filters)

    def fields(self, document: Document) -> Document | None:
        """The native fields, not yet validated, or None if a filter skips the document."""
        if self._filters and _fails(document, self._filters):
            return None
        if self.file.base64:
            document = self._decoded(document)
            if _fails(document, self._decoded_filters):
                return None
        fields = self._native_fields(document) if self._native_paths else {}
        if self._read_type and (kind := self._read_type(document)) is not None:
            fields["type"] = kind
        for name, read in self._erase_readers if is_erase(fields) else self._readers:
            if (value := read(document)) is not None:
                fields[name] = value
        return fields

    def _decoded(self, document: Document) -> Document:
        """The document, with the objects that it holds only as base64. Raises BadEventError."""
        for name, path in self.file.base64.items():
            if document.get(name) is None and (text := find(document, path)) is not None:
                document = {**document, name: _from_base64(text, path)}
        return document

    def _native_fields(self, document: Document) -> Document:
        inner = document if self._native == "." else find(document, self._native or "")
        if isinstance(inner, dict):
            return {name: inner[name] for name, _ in self._native_paths if name in inner}
        return {name: document[path] for name, path in self._native_paths if path in document}

    def with_source(self, error: FieldError) -> FieldError:
        """`error`, also naming where the field came from."""
        paths = self.sources.get(error.field)
        if not paths or paths == [error.field]:
            return error
        return FieldError(error.reason, f"{error.field} (from {' or '.join(paths)})", error.problem)


class NativeMapping(Mapping):
    """Messages that already have the native names."""

    def __init__(self) -> None:
        super().__init__(MappingFile(native="."))
        self.paths |= {"terms", "directions"}

    def fields(self, document: Document) -> Document:
        return document


class XapiMapping(Mapping):
    def __init__(self) -> None:
        super().__init__(MappingFile.model_validate({"fields": xapi.SOURCES}))
        self.paths.add("verb.id")

    def fields(self, document: Document) -> Document | None:
        return xapi.fields(document)


def load_mapping(name: str | None) -> Mapping:
    """The preset or file called `name`, or the native names for None. Raises RecallqError."""
    if name is None:
        return NativeMapping()
    return XapiMapping() if name == XAPI else Mapping(read_mapping_file(name))


def _is_under(path: str, names: Container[str]) -> bool:
    return steps(path)[0] in names


def _from_base64(text: Any, path: str) -> Document:
    try:
        data = b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise FieldError(reasons.MALFORMED, path, f"{brief(text)} is not base64") from None
    try:
        return parse_object(data)
    except BadEventError as error:
        raise FieldError(error.reason, path, str(error)) from None


def _fails(document: Document, filters: Iterable[tuple[str, frozenset[str], bool]]) -> bool:
    for path, values, wanted in filters:
        value = find(document, path)
        if (value is not None and as_text(value) in values) != wanted:
            return True
    return False


def _reader(name: str, rule: Rule) -> Callable[[Document], Any]:
    """A function that gives a document's value for the field, or None."""
    paths, fallback = rule.paths, rule.default if rule.paths else rule.constant
    is_converted = rule.values is not None or rule.out_of is not None or rule.integer

    def read(document: Document) -> Any:
        for path in paths:
            if (value := find(document, path)) is not None:
                return _converted(name, rule, value, document) if is_converted else value
        return fallback

    if (unless := rule.unless) is None:
        return read
    return lambda document: read(document) if find(document, unless) is None else None


def _erase_reader(name: str, rule: Rule) -> Callable[[Document], Any]:
    """Like `_reader`, but a set or a term is given only if the message itself names one."""
    if name not in SET_AND_TERM:
        return _reader(name, rule)

    def read(document: Document) -> Any:
        if rule.unless and find(document, rule.unless) is not None:
            return None
        values = (find(document, path) for path in rule.paths)
        return next((value for value in values if value not in (None, "")), None)

    return read


def _converted(name: str, rule: Rule, value: Any, document: Document) -> Any:
    if rule.values is not None:
        given, value = value, rule.values.get(as_text(value), rule.otherwise)
        if value is None:
            problem = f"{brief(given)} is not among the mapping's values"
            raise FieldError(reasons.INVALID_FIELD, name, problem)
    if rule.out_of is not None:
        whole = find(document, rule.out_of) if isinstance(rule.out_of, str) else rule.out_of
        return _share(name, value, whole)
    return _digits(name, value) if rule.integer else value


def _digits(name: str, value: object) -> str:
    text = as_text(value)
    if not (text.isascii() and text.isdigit()):
        problem = f"{brief(value)} should be plain digits: a spreadsheet may have reformatted it"
        raise FieldError(reasons.INVALID_FIELD, name, problem)
    return text


def _share(name: str, part: object, whole: object) -> float:
    numerator, denominator = as_number(str(part)), as_number(str(whole))
    if isinstance(numerator, str) or isinstance(denominator, str) or not denominator > 0:
        problem = f"cannot take {brief(part)} out of {brief(whole)}"
        raise FieldError(reasons.INVALID_FIELD, name, problem)
    return numerator / denominator
