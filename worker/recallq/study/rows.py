"""A deck keeps one fixed-size row per term: the model's state, and what the study rules need."""

import sys
from collections.abc import Sequence

import numpy as np

from recallq.models.protocol import Answers, Ints, Model, State
from recallq.study import rules

# `turn` is the place of the term's last answer among the deck's, from 1; 0 if it has none.
_FOR_RULES = np.dtype([("turn", "<u4"), ("progress", rules.PROGRESS_DTYPE)])


class RowFormat:
    """The rows of decks folded by one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.dtype = np.dtype([("state", model.state_dtype), *_FOR_RULES.descr])
        self.width = self.dtype.itemsize
        self.fingerprint = sys.intern(f"{model.state_fingerprint()}/{self.width}")

    def initial(self, terms: Sequence[str]) -> State:
        rows = np.zeros(len(terms), self.dtype)
        if terms:
            rows["state"] = self._model.initial(terms)
        return rows

    def restart(self, rows: State, positions: Ints, terms: Sequence[str]) -> None:
        """Make these rows those of terms that have not been met, apart from `turn`."""
        blank = self.initial(terms)
        blank["turn"] = rows["turn"][positions]
        rows[positions] = blank

    def update(self, rows: State, answers: Answers) -> State:
        """The step for `fold`. It leaves `turn` alone, which depends on the other terms."""
        rows["state"] = self._model.update(rows["state"], answers)
        rules.advance(rows["progress"], answers)
        return rows

    def for_rules(self, rows: State) -> tuple[Ints, State]:
        """Each row's `turn` and `progress`, in one pass over the rows."""
        both = rows.getfield(np.dtype("V8"), self.width - 8).copy().view(_FOR_RULES)
        return both["turn"].copy(), both["progress"]

    def read(self, data: bytes | bytearray) -> State:
        return np.frombuffer(data, self.dtype)


def take(rows: State, positions: np.ndarray) -> State:
    """`rows[positions]`, copied as opaque bytes, which is several times faster."""
    return rows.view((np.void, rows.dtype.itemsize)).take(positions).view(rows.dtype)
