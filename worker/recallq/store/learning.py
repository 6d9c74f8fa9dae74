"""What replicas share of a model: its file, its live weights and its terms' evidence."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np

from recallq.models.protocol import Floats, LearningModel, Model
from recallq.models.registry import build_model
from recallq.store.commands import READ, WRITE, Command, read, reading, split, write, writing
from recallq.store.connection import Connection, Script, outage
from recallq.store.keys import Keys

LEASE_SECONDS = 3

_ADD_EVIDENCE = Script("add_evidence")
_NO_EVIDENCE = bytes(16)


class Served(NamedTuple):
    model: Model  # as its file gives it
    learn: bool


async def publish_model(connection: Connection, keys: Keys, served: Served) -> None:
    """Tell commands such as `explain` what the workers run."""
    value = {"learn": served.learn, "file": msgspec.Raw(served.model.model_dump_json())}
    await write(connection, [("SET", keys.model, msgspec.json.encode(value))])


async def published_model(connection: Connection, keys: Keys) -> Served | None:
    (value,) = await read(connection, [("GET", keys.model)])
    if value is None:
        return None
    published = msgspec.json.decode(value)
    return Served(build_model(published["file"]), published["learn"])


class LearningStore:
    """Each model file learns under its own fingerprint, so another file starts afresh."""

    def __init__(self, connection: Connection, keys: Keys, model: LearningModel) -> None:
        self._connection = connection
        self._keys = keys
        self._model = model
        self._fingerprint = model.fingerprint()
        self._shared = keys.lease(self._fingerprint), keys.weights(self._fingerprint)

    async def read_weights(self) -> tuple[bytes, LearningModel]:
        """Who holds the lease (empty if nobody), and the model with the shared weights."""
        part = reading(*[("GET", key) for key in self._shared])
        ((holder, weights),) = await self._connection.run(READ, [part])
        return holder or b"", self._model.with_learned(weights) if weights else self._model

    async def write_weights(self, model: LearningModel, holder: bytes, claimant: bytes) -> bool:
        """Share the weights and give `claimant` the lease, if `holder` still has it."""
        commands = [("SET", 1, claimant, "EX", LEASE_SECONDS), ("SET", 2, model.learned())]
        (written,) = await self._connection.run(WRITE, [writing(self._shared, holder, commands)])
        return bool(written)

    async def add_evidence(self, gains: Mapping[str, Mapping[str, Sequence[float]]]) -> None:
        """Add two sums, by set id and term id, to the evidence that all replicas share."""
        parts = []
        for set_id, by_term in gains.items():
            additions = [(term_id, *sums) for term_id, sums in by_term.items()]
            parts.append(([self._evidence_key(set_id)], additions))
        await self._connection.run(_ADD_EVIDENCE, parts)

    async def read_evidence(self, terms: Mapping[str, Sequence[str]]) -> dict[str, Floats]:
        """By set id, the two sums that the stream has added for each of these terms."""
        commands: list[Command] = []
        for set_id, term_ids in terms.items():
            commands += split(("HMGET", self._evidence_key(set_id)), term_ids)
        replies = await read(self._connection, commands)
        data = b"".join([value or _NO_EVIDENCE for reply in replies for value in reply])
        sums = np.frombuffer(data, "<f8").reshape(-1, 2)
        ends = np.cumsum([len(term_ids) for term_ids in terms.values()])
        return dict(zip(terms, np.split(sums, ends[:-1]), strict=True))

    async def all_evidence(self) -> dict[str, dict[str, tuple[float, float]]]:
        """What the stream has added to the model file's evidence, by set and term."""
        prefix, client = self._evidence_key(""), self._connection.client
        found: dict[str, dict[str, tuple[float, float]]] = {}
        with outage():
            async for key in client.scan_iter(match=f"{prefix}*", count=5000):
                found[unquote(key.decode().removeprefix(prefix))] = {
                    term.decode(): struct.unpack("<dd", value)
                    async for term, value in client.hscan_iter(key, count=5000)
                }
        return found

    def _evidence_key(self, set_id: str) -> str:
        return self._keys.evidence(self._fingerprint, set_id)
