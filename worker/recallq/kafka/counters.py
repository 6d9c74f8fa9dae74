"""What the Kafka side counts. `recallq.service` publishes it."""

from typing import Protocol

from prometheus_client import Counter, Gauge


class Counters(Protocol):
    lost_writes: Counter
    log_changes: Counter
    retention_gaps: Counter
    missed_records: Counter
    unacknowledged_losses: Gauge
