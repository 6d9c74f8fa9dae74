"""A learner and a deck. Neither is ever changed: an update makes new ones."""

from typing import Final

import msgspec
import numpy as np

from recallq.deck.catalog import Catalog
from recallq.deck.erasure import Erasures
from recallq.deck.log import Log
from recallq.models.protocol import Floats, Ints, LearningModel, State

_NO_PROFILE: Final = np.zeros(0)


class Learner(msgspec.Struct, frozen=True, gc=False):
    user_id: str
    profile: Floats = _NO_PROFILE  # what a learning model knows of them
    erasures: Erasures | None = None  # most learners need none
    # Epoch microseconds: the time of their last erasure, or just after it. It rises whenever an
    # erasure removes anything.
    erased_until: int = 0

    def profile_for(self, model: LearningModel) -> Floats:
        """A profile that is missing, or another model's, starts at zero."""
        if len(self.profile) == model.profile_width:
            return self.profile
        return np.zeros(model.profile_width)


class Deck(msgspec.Struct, frozen=True, gc=False):
    """A log, and what follows from it. Only the log is stored."""

    catalog: Catalog
    log: Log
    numbers: Ints  # per row: its term's number in the catalog
    states: State  # per row: the model's
    progress: State  # per row: the policy's
    turns: int  # the answers that count
    is_opened: bool
    exam_at: int  # epoch microseconds; 0 if no exam was named
    recent: tuple[str, ...]  # the ids of the last few events to arrive, as a status lists them

    @property
    def size(self) -> int:
        """Bytes of memory, roughly."""
        log_size = len(self.log.data) + self.log.id_hashes.nbytes
        return 1800 + log_size + self.states.nbytes + 70 * len(self.numbers)
