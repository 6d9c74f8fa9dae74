import re
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import Histogram
from sklearn.metrics import log_loss

from recallq.service.metrics import DELAY_BUCKETS, Metrics


def test_the_bulk_histogram_counts_as_prometheus_own_does():
    values = [*np.random.default_rng(1).lognormal(-2, 3, 500), *DELAY_BUCKETS]
    metrics, reference = Metrics(), Histogram("h", "", registry=None, buckets=DELAY_BUCKETS)
    metrics.delay.observe(values[:100])
    metrics.delay.observe([])
    metrics.delay.observe(values[100:])
    for value in values:
        reference.observe(value)

    def buckets(collector):
        (family,) = collector.collect()
        return {each.labels["le"]: each.value for each in family.samples if each.labels}

    assert buckets(metrics.delay) == buckets(reference)


def test_log_loss_agrees_with_scikit_learn():
    rng, metrics = np.random.default_rng(2), Metrics()
    predicted = rng.random(1000)
    observed = (rng.random(1000) < predicted).astype(float)
    metrics.quality.observe(predicted, observed)
    value = metrics.registry.get_sample_value
    assert value("recallq_log_loss_total") / 1000 == pytest.approx(log_loss(observed, predicted))
    in_bin = (predicted >= 0.3) & (predicted < 0.4)
    assert value("recallq_predictions_total", {"bin": "0.3"}) == in_bin.sum()
    assert value("recallq_observed_recall_total", {"bin": "0.3"}) == observed[in_bin].sum()


def test_a_certain_and_wrong_prediction_leaves_the_loss_finite():
    metrics = Metrics()
    metrics.quality.observe(np.array([0.0, 1.0]), np.array([1.0, 0.0]))
    assert np.isfinite(metrics.registry.get_sample_value("recallq_log_loss_total"))


def test_the_docs_list_exactly_these_metrics():
    page = (Path(__file__).parents[3] / "docs" / "operations.md").read_text()
    listed = set(re.findall(r"`(recallq_\w+?)(?:_total)?`", page))
    families = {family.name for family in Metrics().registry.collect()}
    assert listed == {name for name in families if name.startswith("recallq_")}
