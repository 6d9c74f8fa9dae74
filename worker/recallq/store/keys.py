"""The one key builder. schemas/redis-layout.md is the contract that it follows."""

from typing import Final

FORMAT_VERSION: Final = 3
READABLE_FORMATS: Final = (2, FORMAT_VERSION)


def escape(text: str) -> str:
    """Percent-encode `%` and braces, so that an id can neither end a hash tag nor start one."""
    return text.replace("%", "%25").replace("{", "%7B").replace("}", "%7D")


class Keys:
    """A namespace's keys. Only a learner's keys have a brace right after the namespace."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.format = f"{namespace}:format"
        self.handover = f"{namespace}:handover"
        self.model = f"{namespace}:model"
        self.shards = f"{namespace}:shards"
        self.losses = f"{namespace}:losses"
        self.set_changes = f"{namespace}:set-changes"

    def learner(self, user_id: str) -> str:
        return f"{self._prefix(user_id)}learner"

    def sets_of(self, user_id: str) -> str:
        return f"{self._prefix(user_id)}sets"

    def of_deck(self, user_id: str, set_id: str) -> tuple[str, str, str]:
        """The deck's string, its queue and its status."""
        prefix = self._prefix(user_id)
        return f"{prefix}deck:{set_id}", f"{prefix}queue:{set_id}", f"{prefix}status:{set_id}"

    def deck(self, user_id: str, set_id: str) -> str:
        deck, _, _ = self.of_deck(user_id, set_id)
        return deck

    def queue(self, user_id: str, set_id: str) -> str:
        _, queue, _ = self.of_deck(user_id, set_id)
        return queue

    def status(self, user_id: str, set_id: str) -> str:
        """Also the shard channel on which a deck's new events are announced."""
        _, _, status = self.of_deck(user_id, set_id)
        return status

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

    def _prefix(self, user_id: str) -> str:
        """Its braces put all of a learner's keys in one slot."""
        return f"{self.namespace}:{{{escape(user_id)}}}:"
