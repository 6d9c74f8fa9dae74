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
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        if stream.peek(4)[:4] == b"PAR1":
            yield from _parquet_rows(stream, columns, in_place=stream is file and file.seekable())
        else:
            yield from _text_rows(_lines(stream, encoding), columns)
    except (OSError, EOFError, zlib.error) as error:
        raise RecallqError(f"damaged or cut short: {error}") from None


def _lines(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    try:
        # Bytes that do not decode are kept, so that their line and column can be named.
        text = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape", newline="")
        for number in itertools.count(1):
            if not (line := text.readline(_LONGEST_LINE + 1)):
                return
            if len(line) > _LONGEST_LINE:
                raise RecallqError(f"line {number} is over the limit of {MAX_SET_BYTES:,} bytes")
            yield line.removeprefix("\ufeff")  # files joined end to end have several
    except LookupError:
        raise RecallqError(f"there is no encoding {encoding!r}: {_ENCODING_ADVICE}") from None
    except UnicodeError:
        raise RecallqError(f"not {encoding} text: {_ENCODING_ADVICE}") from None


def _text_rows(lines: Iterator[str], columns: Columns) -> Rows:
    head = list(itertools.islice(lines, _HEADER_WITHIN))
    starts = [line.lstrip()[:1] for line in head if line.strip()]
    if not starts:
        raise RecallqError(
            f"the first {len(head)} lines are empty" if head else "the file is empty"
        )
    if "\0" in head[0]:
        problem = "line 1 is not text. Save a workbook as CSV; for a text file, "
        raise RecallqError(problem + _ENCODING_ADVICE)
    if "".join(line.strip() for line in head[:2]).replace(" ", "").startswith("[{"):
        raise RecallqError("this is a JSON array: give one object a line, as from jq -c '.[]'")
    if starts.count("{") * 2 >= len(starts) or starts[0] == "{":
        return _json_rows(itertools.chain(head, lines))
    header = _find_header(head, columns)
    try:
        selected = columns.select(header.headings)
    except RecallqError as error:
        raise RecallqError(f"line {header.line}: {error}") from None
    return _csv_rows(itertools.chain(head[header.line :], lines), header, selected)


def _find_header(head: list[str], columns: Columns) -> _Header:
    """The first line, and the delimiter, that give the most known headings."""
    candidates = (
        _Header(number, delimiter, _cells(line, delimiter))
        for number, line in enumerate(head, 1)
        for delimiter in _DELIMITERS
    )
    return max(candidates, key=lambda c: (len(columns.recognise(c.headings)), len(c.headings) > 1))


def _cells(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _csv_rows(lines: Iterable[str], header: _Header, selected: dict[int, str]) -> Rows:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width, wanted = len(header.headings), list(selected.items())
    first, headings = header.line + 1, header.headings
    while True:
        line = first + reader.line_num
        try:
            cells = next(reader, None)
        except csv.Error as error:
            problem = f"{error}: check the quotes, up to line {header.line + reader.line_num}"
            yield line, BadEventError(reasons.MALFORMED, problem)
            continue
        if cells is None:
            return
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                problem = f"{len(cells)} cells under {width} headings: a value may lack its quotes"
                yield line, BadEventError(reasons.MALFORMED, problem)
                continue
            cells += [""] * (width - len(cells))
        row, text = {}, "".join(cells)
        for position, name in wanted:
            if cell := cells[position].strip():
                row[name] = cell
        if (row or text.strip()) and cells != headings:
            yield line, row if text.isascii() else _undecoded(row) or row


def _undecoded(cells: dict[str, str]) -> BadEventError | None:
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
            yield number, (not text.isascii() and _undecoded({"text": text})) or _json_row(text)


def _json_row(line: str) -> Document | BadEventError:
    try:
        return parse_object(line)
    except BadEventError as error:
        return BadEventError(error.reason, str(error).replace(" line 1 column", " column"))


def _parquet_rows(stream: IO[bytes], columns: Columns, in_place: bool) -> Rows:
    try:
        from recallq.logfiles.parquet import read_parquet
    except ImportError:
        raise RecallqError("reading Parquet needs: pip install 'recallq[parquet]'") from None
    with ExitStack() as stack:
        if not in_place:  # Parquet is read from its end
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        yield from enumerate(read_parquet(stream, columns), 1)
