"""The worker's Prometheus metrics. No label ever holds a learner's, set's or term's id."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from recallq.events import reasons
from recallq.tally import Tally

DELAY_BUCKETS = (0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
CALIBRATION_BINS = 10
_CATCH_UP_SECONDS = 1.0


class BulkHistogram(Collector):
    """A histogram that takes a whole batch in one call."""

    def __init__(self, name: str, documentation: str, bounds: Sequence[float]) -> None:
        self._name = name
        self._documentation = documentation
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self._sum = 0.0

    def observe(self, values: ArrayLike) -> None:
        values = np.maximum(values, 0.0)  # another machine's clock may be ahead
        self._counts += np.bincount(self._bounds.searchsorted(values), minlength=len(self._bounds))
        self._sum += float(values.sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = map(floatToGoString, self._bounds)
        buckets = list(zip(bounds, self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._documentation, buckets, self._sum)


class ModelQuality(Collector):
    """Sums from which queries work out log loss and calibration over any window."""

    def __init__(self) -> None:
        self._answers, self._predicted, self._observed = np.zeros((3, CALIBRATION_BINS))
        self._log_loss = 0.0

    def observe(self, predicted: ArrayLike, observed: ArrayLike) -> None:
        observed = np.asarray(observed)
        recall = np.clip(predicted, 1e-6, 1 - 1e-6)
        bins = (recall * CALIBRATION_BINS).astype(np.intp)
        self._answers += np.bincount(bins, minlength=CALIBRATION_BINS)
        self._predicted += np.bincount(bins, recall, CALIBRATION_BINS)
        self._observed += np.bincount(bins, observed, CALIBRATION_BINS)
        self._log_loss -= float(observed @ np.log(recall) + (1 - observed) @ np.log1p(-recall))

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("recallq_log_loss", "Summed log loss.", self._log_loss)
        for name, documentation, sums in (
            ("recallq_predictions", "Answers predicted before they were applied.", self._answers),
            ("recallq_predicted_recall", "Summed predicted recall.", self._predicted),
            ("recallq_observed_recall", "Summed outcomes of predicted answers.", self._observed),
        ):
            family = CounterMetricFamily(name, documentation, labels=["bin"])
            for position, value in enumerate(sums):
                family.add_metric([f"{position / CALIBRATION_BINS:.1f}"], value)
            yield family


class Metrics:
    """What happens for each answer is counted in bulk, once a second and before each scrape."""

    def __init__(self, take_tally: Callable[[], Tally] = Tally) -> None:
        self.new_delays: list[float] = []
        self._take_tally = take_tally
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        self.lag = self._gauge("lag", "Records not yet applied.", "topic", "partition")
        self.partitions = self._gauge("assigned_partitions", "Events partitions owned.")
        self.ready = self._gauge("ready", "1 while /readyz answers 200.")
        self.dependency_up = self._gauge("dependency_up", "1 while it works.", "dependency")
        self.loop_age = self._gauge("loop_age_seconds", "Time since the loop last made progress.")
        self.model = self._gauge("model_info", "The model in use.", "model", "fingerprint")

        self.unacknowledged_losses = self._gauge(
            "unacknowledged_losses", "Gaps in the log that no operator has acknowledged."
        )
        self.unsafe_topics = self._gauge("unsafe_topics", "Topics whose settings lose data.")

        self.applied = self._counter("events_applied", "Events that were new.")
        self.duplicates = self._counter("duplicates", "Events that had been applied before.")
        self.late = self._counter("late_answers", "Answers that arrived out of order.")
        self.skipped = self._counter("events_skipped", "Records that the mapping filters out.")
        self.sets = self._counter("sets_applied", "Set definitions and deletions.")
        self.dead_letters = self._counter("dead_letters", "Records refused.", "reason")
        for reason in reasons.ALL:  # a rate cannot see the step from no series to the first count
            self.dead_letters.labels(reason)
        self.conflicts = self._counter("write_conflicts", "Deck writes that lost a race.")
        self.rebalances = self._counter("rebalances", "Times that partitions were assigned.")
        self.lost_writes = self._counter("lost_writes", "Times that Redis forgot writes.")
        self.log_changes = self._counter("log_changes", "Times that a partition's log was another.")
        self.retention_gaps = self._counter(
            "retention_gaps", "Times that needed records were gone."
        )
        self.missed_records = self._counter("missed_records", "Offsets in those gaps.")

        self.delay = BulkHistogram(
            "recallq_answer_to_queue_seconds", "From a record's time to its write.", DELAY_BUCKETS
        )
        self.refresh_lateness = BulkHistogram(
            "recallq_refresh_lateness_seconds",
            "From a deck's due time to its refresh.",
            DELAY_BUCKETS,
        )
        self.quality = ModelQuality()
        for collector in (self.delay, self.refresh_lateness, self.quality):
            self.registry.register(collector)

    def render(self) -> bytes:
        """Every metric as it is now, in Prometheus's text format."""
        self._catch_up()
        return generate_latest(self.registry)

    async def keep_up(self) -> None:
        """Runs until cancelled, so that nothing piles up if nobody scrapes."""
        while True:
            await asyncio.sleep(_CATCH_UP_SECONDS)
            self._catch_up()

    def _catch_up(self) -> None:
        tally = self._take_tally()
        self.applied.inc(tally.applied)
        self.duplicates.inc(tally.duplicates)
        self.late.inc(tally.late)
        self.conflicts.inc(tally.conflicts)
        self.quality.observe(*tally.outcomes())
        self.refresh_lateness.observe(tally.lateness)
        self.delay.observe(self.new_delays)
        self.new_delays.clear()

    def _gauge(self, name: str, documentation: str, *labels: str) -> Gauge:
        return Gauge(f"recallq_{name}", documentation, labels, registry=self.registry)

    def _counter(self, name: str, documentation: str, *labels: str) -> Counter:
        return Counter(f"recallq_{name}", documentation, labels, registry=self.registry)
