"""What the Kafka side counts. `recallq.service.metrics` names and publishes it."""

from typing import Protocol

from prometheus_client import Counter, Gauge


class Counters(Protocol):
    new_delays: list[float]  # seconds from a record's time to its write; the metrics empty it
    sets: Counter
    skipped: Counter
    dead_letters: Counter
    rebalances: Counter
    partitions: Gauge
    lost_writes: Counter
    log_changes: Counter
    retention_gaps: Counter
    missed_records: Counter
    unacknowledged_losses: Gauge
