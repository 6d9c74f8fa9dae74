"""The one key builder. schemas/redis-layout.md is the contract that it follows."""

from collections.abc import Iterable, Sequence
from typing import Final

FORMAT_VERSION: Final = 2


def escape(text: str) -> str:
    """Percent-encode `%` and braces, so that an id can neither end a hash tag nor start one."""
    return text.replace("%", "%25").replace("{", "%7B").replace("}", "%7D")


class Keys:
    """A namespace's keys. Only a learner's keys have a brace right after the namespace."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.format = f"{namespace}:format"
        self.model = f"{namespace}:model"
        self.shards = f"{namespace}:shards"
        self.losses = f"{namespace}:losses"
        self.set_changes = f"{namespace}:set-changes"

    def learner(self, user_id: str) -> str:
        return self.of_deck(user_id, "")[0]

    def sets_of(self, user_id: str) -> str:
        return f"{self._slots([user_id])[0]}sets"

    def of_deck(self, user_id: str, set_id: str) -> tuple[str, str, str, str]:
        """The learner's record, and the deck's state, queue and status."""
        (learner,), (state,), (queue,), (status,) = self.of_decks([user_id], [0], [set_id])
        return learner, state, queue, status

    def of_decks(
        self, user_ids: Sequence[str], owners: Iterable[int], set_ids: Sequence[str]
    ) -> tuple[list[str], list[str], list[str], list[str]]:
        """As columns. `owners` gives each deck's learner, as a position in `user_ids`."""
        slots = self._slots(user_ids)
        decks = list(zip(map(slots.__getitem__, owners), set_ids, strict=True))
        return (
            [f"{slot}learner" for slot in slots],
            [f"{slot}deck:{set_id}" for slot, set_id in decks],
            [f"{slot}queue:{set_id}" for slot, set_id in decks],
            [f"{slot}status:{set_id}" for slot, set_id in decks],
        )

    def queue(self, user_id: str, set_id: str) -> str:
        return self.of_deck(user_id, set_id)[2]

    def status(self, user_id: str, set_id: str) -> str:
        """Also the shard channel on which a deck's new events are announced."""
        return self.of_deck(user_id, set_id)[3]

    def definition(self, set_id: str) -> str:
        return f"{self.namespace}:set:{escape(set_id)}"

    def learners_of(self, set_id: str, shard: int) -> str:
        return f"{self.namespace}:learners:{shard}:{escape(set_id)}"

    def schedule(self, shard: int) -> str:
        return f"{self.namespace}:schedule:{shard}"

    def lease(self, fingerprint: str) -> str:
        return f"{self.namespace}:learning:{{{fingerprint}}}:lease"

    def weights(self, fingerprint: str) -> str:
        return f"{self.namespace}:learning:{{{fingerprint}}}:weights"

    def evidence(self, fingerprint: str, set_id: str) -> str:
        return f"{self.namespace}:evidence:{fingerprint}:{escape(set_id)}"

    def checkpoints(self, tag: str) -> str:
        """`tag` picks the slot, and with it the primary that holds these checkpoints."""
        return f"{self.namespace}:checkpoints:{{{tag}}}"

    def _slots(self, user_ids: Sequence[str]) -> list[str]:
        if escape(joined := "".join(user_ids)) != joined:
            user_ids = list(map(escape, user_ids))
        return [f"{self.namespace}:{{{user_id}}}:" for user_id in user_ids]
