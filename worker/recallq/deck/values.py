"""A learner and a deck. Neither is ever changed: an update makes new ones.

Arrays that change with each answer are kept as bytes, which are one object in memory and not three.
"""

import msgspec
import numpy as np
from msgspec.structs import replace

from recallq.deck.catalog import Catalog
from recallq.deck.erasure import Erasures
from recallq.deck.log import Log
from recallq.models.protocol import Floats, Ints, LearningModel, State
from recallq.policy import PROGRESS_DTYPE


class Learner(msgspec.Struct, frozen=True, gc=False):
    user_id: str
    profile: bytes = b""  # what a learning model knows of them, as float64s
    erasures: Erasures | None = None  # most learners need none
    # Epoch microseconds: the time of their last erasure, or just after it. It rises whenever an
    # erasure removes anything.
    erased_until: int = 0

    def profile_for(self, model: LearningModel) -> Floats:
        """A copy. A profile that is missing, or another model's, starts at zero."""
        if len(self.profile) == 8 * model.profile_width:
            return np.frombuffer(bytearray(self.profile))
        return np.zeros(model.profile_width)


class Deck(msgspec.Struct, frozen=True, gc=False):
    """A log, and what follows from it. Only the log is stored."""

    catalog: Catalog
    log: Log
    numbers: Ints  # per row: its term's number in the catalog
    states: bytes  # per row: the model's `state_dtype`
    progress: bytes  # per row: the policy's PROGRESS_DTYPE
    turns: int  # the answers that count
    is_opened: bool
    exam_at: int  # epoch microseconds; 0 if no exam was named
    recent: tuple[str, ...]  # the ids of the last few events to arrive, as a status lists them

    @property
    def size(self) -> int:
        """Bytes of memory, roughly."""
        log = self.log
        return 1500 + len(log.held) + len(log.id_hashes) + len(self.states) + 50 * len(log.rows)

    def without_entries(self) -> "Deck":
        """Half the memory. It can still be ranked, and take new answers that come in order."""
        return replace(self, log=replace(self.log, held=b""))

    def state_array(self) -> State:
        return np.frombuffer(self.states, self.catalog.initial_states.dtype)

    def progress_array(self) -> State:
        return np.frombuffer(self.progress, PROGRESS_DTYPE)
