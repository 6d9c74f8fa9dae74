"""The rows of a CSV, TSV, JSON Lines or Parquet file, which is recognised by its content."""

import csv
import gzip
import io
import itertools
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, Final, NamedTuple

from recallq.errors import RecallqError
from recallq.events import reasons
from recallq.events.documents import Document, parse_object
from recallq.events.event import BadEventError
from recallq.events.messages import MAX_SET_BYTES
from recallq.events.reasons import FieldError
from recallq.logfiles.columns import Columns

_GZIP_MAGIC: Final = b"\x1f\x8b"
_PARQUET_MAGIC: Final = b"PAR1"
_HEADER_WITHIN: Final = 50  # lines
_DELIMITERS: Final = ",;\t|"
_LONGEST_LINE: Final = MAX_SET_BYTES + 2  # characters, with the line end
_ENCODING_ADVICE: Final = "give the file's --encoding, such as cp1252 or utf-16"

Rows = Iterator[tuple[int, Document | BadEventError]]


class _Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]


def read_rows(file: io.BufferedReader, columns: Columns, encoding: str | None) -> Rows:
    """Each row that is not empty, with its line number (in Parquet, its row number).

    A row that cannot be parsed comes as an error. RecallqError is raised if the file as a whole
    cannot be read on.
    """
    try:
        is_gzipped = file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
        stream: Any = gzip.GzipFile(fileobj=file) if is_gzipped else file
        if stream.peek(len(_PARQUET_MAGIC)).startswith(_PARQUET_MAGIC):
            yield from _parquet_rows(stream, columns, can_seek=file.seekable() and not is_gzipped)
        else:
            yield from _text_rows(_lines(stream, encoding), columns)
    except (OSError, EOFError, zlib.error) as error:
        raise RecallqError(f"damaged or cut short: {error}") from None


def _lines(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    try:
        # Bytes that do not decode are kept, so that their line and column can be named.
        text = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape", newline="")
        for number in itertools.count(1):
            line = text.readline(_LONGEST_LINE + 1)
            if not line:
                return
            if len(line) > _LONGEST_LINE:
                raise RecallqError(f"line {number} is over the limit of {MAX_SET_BYTES:,} bytes")
            yield line.removeprefix("\ufeff")  # Joined files have a byte order mark each.
    except LookupError:
        raise RecallqError(f"there is no encoding {encoding!r}: {_ENCODING_ADVICE}") from None
    except UnicodeError:
        raise RecallqError(f"not {encoding} text: {_ENCODING_ADVICE}") from None


def _text_rows(lines: Iterator[str], columns: Columns) -> Rows:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    _check_head(head)
    if _is_json_lines(head):
        return _json_rows(itertools.chain(head, lines))
    header = _find_header(head, columns)
    try:
        selected = columns.select(header.headings)
    except RecallqError as error:
        raise RecallqError(f"line {header.line}: {error}") from None
    body = itertools.chain(head[header.line :], lines)
    return _csv_rows(body, header, selected)


def _check_head(head: list[str]) -> None:
    """Raise RecallqError if a file's first lines show that it has no rows that can be read."""
    if not head:
        raise RecallqError("the file is empty")
    if not "".join(head).strip():
        raise RecallqError(f"the first {len(head)} lines are empty")
    if "\0" in head[0]:
        problem = "line 1 is not text. Save a workbook as CSV; for a text file, "
        raise RecallqError(problem + _ENCODING_ADVICE)
    opening = "".join(line.strip() for line in head[:2])
    if opening.replace(" ", "").startswith("[{"):
        raise RecallqError("this is a JSON array: give one object a line, as from jq -c '.[]'")


def _is_json_lines(head: list[str]) -> bool:
    """The first line may be damaged, so it is enough that half of the lines open an object."""
    opens_object = [line.lstrip().startswith("{") for line in head if line.strip()]
    return opens_object[0] or sum(opens_object) >= len(opens_object) / 2


def _find_header(head: list[str], columns: Columns) -> _Header:
    """Return the first line, and the delimiter, that give the most known headings."""

    def merit(header: _Header) -> tuple[int, bool]:
        known = columns.recognise(header.headings)
        return len(known), len(header.headings) > 1

    candidates = (
        _Header(number, delimiter, _cells(line, delimiter))
        for number, line in enumerate(head, 1)
        for delimiter in _DELIMITERS
    )
    return max(candidates, key=merit)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return next(reader, [])


def _csv_rows(lines: Iterable[str], header: _Header, selected: dict[int, str]) -> Rows:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    headings = header.headings
    while True:
        line = header.line + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            problem = f"{error}: check the quotes, up to line {header.line + reader.line_num}"
            yield line, BadEventError(reasons.MALFORMED, problem)
            continue
        row = _csv_row(cells, headings, selected)
        if row is not None:
            yield line, row


def _csv_row(
    cells: list[str], headings: list[str], selected: dict[int, str]
) -> Document | BadEventError | None:
    """Return the selected cells that are not empty, or None for a blank line or a header."""
    text = "".join(cells)
    if not text.strip() or cells == headings:  # Joined files have a header each.
        return None
    width = len(headings)
    if len(cells) < width:
        return _csv_row(cells + [""] * (width - len(cells)), headings, selected)
    if len(cells) > width and "".join(cells[width:]).strip():
        problem = f"{len(cells)} cells under {width} headings: a value may lack its quotes"
        return BadEventError(reasons.MALFORMED, problem)
    row = {}
    for position, name in selected.items():
        if cell := cells[position].strip():
            row[name] = cell
    if text.isascii():
        return row
    return _encoding_error(row) or row


def _encoding_error(cells: dict[str, str]) -> BadEventError | None:
    """Find a byte that did not decode. Its stand-in is a surrogate that ends in that byte."""
    for name, text in cells.items():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            byte = ord(text[error.start]) & 0xFF
            problem = f"byte {byte:#x} is not valid text: {_ENCODING_ADVICE}"
            return FieldError(reasons.MALFORMED, name, problem)
    return None


def _json_rows(lines: Iterable[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if text := line.rstrip():
            yield number, _json_row(text)


def _json_row(text: str) -> Document | BadEventError:
    if not text.isascii() and (refusal := _encoding_error({"text": text})):
        return refusal
    try:
        return parse_object(text)
    except BadEventError as error:
        # The parser saw this line alone, so its own line number would mislead.
        return BadEventError(error.reason, str(error).replace(" line 1 column", " column"))


def _parquet_rows(stream: IO[bytes], columns: Columns, can_seek: bool) -> Rows:
    try:
        from recallq.logfiles.parquet import read_parquet
    except ImportError:
        raise RecallqError("reading Parquet needs: pip install 'recallq[parquet]'") from None
    with ExitStack() as stack:
        if not can_seek:  # Parquet is read from its end.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        yield from enumerate(read_parquet(stream, columns), 1)
