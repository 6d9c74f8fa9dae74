"""Turning lessons into better weights and difficulties. It does no I/O."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from recallq.deck.catalog import Catalog
from recallq.deck.update import Lessons
from recallq.models.protocol import EVIDENCE, Floats

Gains = dict[str, dict[str, list[float]]]  # by set id and term id, two sums of evidence


def gains_of(lessons: Sequence[Lessons], table: Floats) -> Gains:
    """The evidence that the lessons add to each term. `table` has all of their rows."""
    rows = iter(table[:, EVIDENCE].tolist())
    gains: Gains = {}
    for each in lessons:
        add_gains(gains, each.set_id, zip(each.term_ids, rows, strict=False))
    return gains


def add_gains(gains: Gains, set_id: str, more: Iterable[tuple[str, list[float]]]) -> None:
    """Add two sums to each of these terms, in place."""
    by_term = gains.setdefault(set_id, {})
    for term_id, (first, second) in more:
        sums = by_term.setdefault(term_id, [0.0, 0.0])
        sums[0] += first
        sums[1] += second


def regrade(gains: Gains, find_catalog: Callable[[str], Catalog | None]) -> None:
    """Add the gains to the terms of those catalogs that are in memory."""
    for set_id, by_term in gains.items():
        catalog = find_catalog(set_id)
        if catalog is None:
            continue
        known = [term_id for term_id in by_term if term_id in catalog.numbers]
        if known:
            numbers = catalog.numbers_of(known)
            added = np.array([by_term[term_id] for term_id in known])
            catalog.set_evidence(numbers, catalog.evidence[numbers] + added)
