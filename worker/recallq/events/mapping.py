"""A platform's own messages to native fields."""

from base64 import b64decode
from collections.abc import Iterable
from typing import Any, NamedTuple

from recallq.events import reasons, xapi
from recallq.events.documents import Document, find, parse_object, steps
from recallq.events.envelope import in_envelope
from recallq.events.event import BadEventError
from recallq.events.field_reader import FieldReader
from recallq.events.mapping_file import XAPI, MappingFile, read_mapping_file
from recallq.events.messages import FIELDS, SET_AND_TERM
from recallq.events.reasons import FieldError, brief
from recallq.events.spelling import as_text, is_erase


class _Filter(NamedTuple):
    """A line of `[keep]` or `[skip]`."""

    path: str
    values: frozenset[str]
    keeps: bool


class Mapping:
    """A mapping file, ready to apply.

    `sources` gives the paths that each native field is read from. `paths` holds every path that
    the mapping looks at, and `envelope_paths` those of them in a record's key or headers.
    """

    def __init__(self, file: MappingFile) -> None:
        self.file = file
        self._native = file.native
        self._native_paths = _native_paths(file)
        self._base64 = file.base64

        self.sources = {field: [path] for field, path in self._native_paths.items()}
        for field, rule in file.fields.items():
            self.sources[field] = rule.paths
        self.paths = _named_paths(file).union(self._native_paths.values())
        self.envelope_paths = [path for path in self.paths if in_envelope(path)]

        readers = {field: FieldReader(field, rule) for field, rule in file.fields.items()}
        self._type_reader = readers.pop("type", None)
        self._readers = list(readers.values())

        self._plain_filters: list[_Filter] = []
        self._base64_filters: list[_Filter] = []
        for each in _filters(file):
            if steps(each.path)[0] in file.base64:
                self._base64_filters.append(each)
            else:
                self._plain_filters.append(each)
        self._envelope_filters = [each for each in self._plain_filters if in_envelope(each.path)]

    def column_names(self) -> set[str]:
        """Return the columns that a table could give values in: a path, or its first step."""
        first_steps = {steps(path)[0] for path in self.paths}
        return self.paths | first_steps

    def skips_envelope(self, envelope: Document) -> bool:
        """Say whether the key and headers alone rule a record out, whatever its value holds."""
        return _skips(self._envelope_filters, envelope)

    def fields(self, document: Document) -> Document | None:
        """Return the native fields, not yet validated, or None if a filter skips the document.

        Raises BadEventError for a value that cannot be decoded or converted.
        """
        # These filters come before any decoding, as other events' data may not be JSON at all.
        if _skips(self._plain_filters, document):
            return None
        if self._base64:
            document = self._with_base64_decoded(document)
            if _skips(self._base64_filters, document):
                return None

        fields = self._native_fields(document) if self._native else {}
        if self._type_reader:
            kind = self._type_reader.read(document)
            if kind is not None:
                fields["type"] = kind
        erases = is_erase(fields)
        for reader in self._readers:
            # An erase that names a set or a term is refused, so a default must not give it one.
            if erases and reader.field in SET_AND_TERM:
                value = reader.read_as_given(document)
            else:
                value = reader.read(document)
            if value is not None:
                fields[reader.field] = value
        return fields

    def with_source(self, error: FieldError) -> FieldError:
        """Return an error that also names the paths that its field came from."""
        paths = self.sources.get(error.field)
        if not paths or paths == [error.field]:
            return error
        field = f"{error.field} (from {' or '.join(paths)})"
        return FieldError(error.reason, field, error.problem)

    def _with_base64_decoded(self, document: Document) -> Document:
        for name, path in self._base64.items():
            if document.get(name) is not None:
                continue
            text = find(document, path)
            if text is not None:
                document = document | {name: _from_base64(text, path)}
        return document

    def _native_fields(self, document: Document) -> Document:
        inner = document if self._native == "." else find(document, self._native or "")
        if isinstance(inner, dict):
            return {field: inner[field] for field in self._native_paths if field in inner}
        # A flattened table has no inner object, but a column for each path.
        paths = self._native_paths.items()
        return {field: document[path] for field, path in paths if path in document}


class NativeMapping(Mapping):
    """Messages that already have the native names."""

    def __init__(self) -> None:
        super().__init__(MappingFile(native="."))
        self.paths |= {"terms", "directions"}

    def fields(self, document: Document) -> Document:
        return document


class XapiMapping(Mapping):
    """xAPI statements, which take more than a mapping file can say."""

    def __init__(self) -> None:
        super().__init__(MappingFile.model_validate({"fields": xapi.SOURCES}))
        self.paths.add("verb.id")

    def fields(self, document: Document) -> Document | None:
        return xapi.fields(document)


def load_mapping(name: str | None) -> Mapping:
    """Return the preset or file `name`, or the native names for None. Raises RecallqError."""
    if name is None:
        return NativeMapping()
    if name == XAPI:
        return XapiMapping()
    return Mapping(read_mapping_file(name))


def _native_paths(file: MappingFile) -> dict[str, str]:
    """Return the path of each field that may be read under its native name."""
    if file.native is None:
        return {}
    prefix = "" if file.native == "." else f"{file.native}."
    always_mapped = {field for field, rule in file.fields.items() if rule.unless is None}
    return {field: prefix + field for field in FIELDS if field not in always_mapped}


def _named_paths(file: MappingFile) -> set[str]:
    paths = {*file.keep, *file.skip, *file.base64.values()}
    for rule in file.fields.values():
        paths.update(rule.paths)
        if isinstance(rule.out_of, str):
            paths.add(rule.out_of)
        if rule.unless:
            paths.add(rule.unless)
    return paths


def _filters(file: MappingFile) -> Iterable[_Filter]:
    for path, values in file.keep.items():
        yield _Filter(path, frozenset(map(as_text, values)), keeps=True)
    for path, values in file.skip.items():
        yield _Filter(path, frozenset(map(as_text, values)), keeps=False)


def _skips(filters: Iterable[_Filter], document: Document) -> bool:
    for each in filters:
        value = find(document, each.path)
        is_listed = value is not None and as_text(value) in each.values
        if is_listed != each.keeps:
            return True
    return False


def _from_base64(text: Any, path: str) -> Document:
    try:
        data = b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise FieldError(reasons.MALFORMED, path, f"{brief(text)} is not base64") from None
    try:
        return parse_object(data)
    except BadEventError as error:
        raise FieldError(error.reason, path, str(error)) from None
