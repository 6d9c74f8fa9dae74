"""The rows of a Parquet file. Needs the `parquet` extra."""

from collections.abc import Iterator
from typing import IO, Any, Final

import pyarrow as pa
import pyarrow.parquet as pq

from recallq.errors import RecallqError
from recallq.events.documents import Document
from recallq.logfiles.columns import Columns

_BATCH_ROWS: Final = 4096
_BUFFER_BYTES: Final = 1 << 20  # Without a buffer, a whole row group is read at once.


def read_parquet(file: IO[bytes], columns: Columns) -> Iterator[Document]:
    """Each row's values under the mapping's names, without nulls and empty text."""
    try:
        table = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        headings = table.schema_arrow.names
        selected = columns.select(headings)
        names = {headings[position]: name for position, name in selected.items()}
        for batch in table.iter_batches(_BATCH_ROWS, columns=list(names), use_threads=False):
            column_values = [_values(batch[heading]) for heading in names]
            for cells in zip(*column_values, strict=True):
                pairs = zip(names.values(), cells, strict=True)
                yield {name: cell for name, cell in pairs if cell is not None and cell != ""}
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise RecallqError(f"not readable as Parquet: {str(error).splitlines()[0]}") from None


def _values(column: Any) -> list[Any]:
    if pa.types.is_floating(column.type):  # Data frames write a missing number as NaN.
        return [None if number != number else number for number in column.to_pylist()]
    if not pa.types.is_timestamp(column.type):
        return list(column.to_pylist())
    # A datetime cannot hold nanoseconds or every year. As text, a bad time refuses only its row.
    zone = "Z" if column.type.tz else ""  # A column with any zone is stored in UTC.
    moments = column.cast(pa.timestamp(column.type.unit)).cast(pa.string()).to_pylist()
    return [moment and moment + zone for moment in moments]
