"""Reading past a record whose header name is not UTF-8.

Brokers accept such a record, and Java's consumer replaces the bad bytes. aiokafka raises instead,
from compiled code that can neither be configured nor resumed, so one record would stop its
partition for good.
"""

import codecs
import sys

_READER = "PartitionRecords._unpack_records"  # aiokafka's Python frame above that code


def tolerate_bad_header_names() -> None:
    """Affects the whole process, but only text that aiokafka decodes while unpacking records."""
    codecs.register_error("strict", _replace_in_header_names)


def _replace_in_header_names(error: UnicodeError) -> tuple[str | bytes, int]:
    caller = sys._getframe().f_back
    if caller and caller.f_code.co_qualname == _READER:
        return codecs.replace_errors(error)
    return codecs.strict_errors(error)
