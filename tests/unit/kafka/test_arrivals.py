from types import SimpleNamespace

import pytest

from recallq.isolation import MOST_FAILURES_IN_A_ROW, Fuse
from recallq.kafka.arrivals import decode_all


def test_a_bug_in_decoding_is_confined_or_raised():
    records = [SimpleNamespace(partition=0, offset=n) for n in range(MOST_FAILURES_IN_A_ROW)]
    ((record, error),) = decode_all(lambda record: 1 / record.offset, records, Fuse()).refused
    assert (record.offset, error.reason) == (0, "internal_error")
    with pytest.raises(ZeroDivisionError):
        decode_all(lambda record: 1 / 0, records, Fuse())
