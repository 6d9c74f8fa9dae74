"""Erasing a learner. Like `update`, it is pure; it needs only their decks' logs."""

from collections.abc import Mapping

import msgspec
import numpy as np
from msgspec.structs import replace

from recallq.deck.entries import copy_entries
from recallq.deck.erasure import Erasures
from recallq.deck.log import read_log
from recallq.deck.values import Learner
from recallq.events.arrival import Arrival
from recallq.events.event import MICROSECONDS


class Erased(msgspec.Struct, frozen=True):
    learner: Learner
    # By set id, what is left of each log, which is usually nothing. It has no set at all if the
    # erasure had been applied before.
    logs: dict[str, bytes]


def erase(learner: Learner, logs: Mapping[str, bytes], erasure: Arrival, now: float) -> Erased:
    """`logs` must hold, by set id, the log of every deck that the learner has."""
    before = learner.erasures or Erasures()
    erasures, removal = before.with_erasure(erasure, int(now * MICROSECONDS))
    erasures = erasures.after(removal)

    left = dict(logs)
    for set_id, data in logs.items():
        log, entries = read_log(learner.user_id, set_id, data)
        times = entries.table["microseconds"]
        goes = (times <= removal.until) | (times > removal.after)
        if not goes.any():
            continue
        memorable = np.flatnonzero(goes & (times > removal.remember_after))
        erasures = erasures.remembering(log.events(entries.at(memorable)))
        left[set_id] = copy_entries(entries.at(np.flatnonzero(~goes)), list(log.rows))

    if left == logs and erasures.until == before.until:
        return Erased(replace(learner, erasures=erasures), {})
    erased_until = max(erasures.until, learner.erased_until + 1)
    return Erased(Learner(learner.user_id, erasures=erasures, erased_until=erased_until), left)
