"""What replicas share of a model: its file, its live weights and its terms' evidence."""

import struct
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np

from recallq.models.protocol import Floats, LearningModel, Model
from recallq.models.registry import build_model
from recallq.store.commands import MAX_ARGUMENTS, READ, WRITE, read, reading, write, writing
from recallq.store.connection import Connection, Script, outage
from recallq.store.keys import Keys
from recallq.study.catalog import Catalog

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

    def __init__(
        self, connection: Connection, keys: Keys, model: LearningModel, live: bool
    ) -> None:
        self._connection = connection
        self._keys = keys
        self._model = model
        self._live = live  # if not, only the model file's evidence counts
        self._fingerprint = model.fingerprint()
        self._shared = keys.lease(self._fingerprint), keys.weights(self._fingerprint)

    async def read_weights(self) -> tuple[bytes, LearningModel]:
        """Who holds the lease (empty if nobody), and the model with the shared weights."""
        job = reading(*[("GET", key) for key in self._shared])
        ((holder, weights),) = await self._connection.run(READ, [job])
        return holder or b"", self._model.with_learned(weights) if weights else self._model

    async def write_weights(self, model: LearningModel, holder: bytes, claimant: bytes) -> bool:
        """Share the weights and give `claimant` the lease, if `holder` still has it."""
        commands = [("SET", 1, claimant, "EX", LEASE_SECONDS), ("SET", 2, model.learned())]
        (written,) = await self._connection.run(WRITE, [writing(self._shared, holder, commands)])
        return bool(written)

    async def add_evidence(self, terms: Mapping[int, Catalog]) -> None:
        """Share what is unshared in these slots, of these catalogs. If it fails, that is lost."""
        if not terms:
            return
        table, slots = next(iter(terms.values())).table, list(terms)
        gains, table.unshared[slots] = table.unshared[slots].tolist(), 0
        by_set: dict[str, list[tuple[str, float, float]]] = {}
        for (slot, catalog), (first, second) in zip(terms.items(), gains, strict=True):
            by_set.setdefault(catalog.set_id, []).append((table.names[slot], first, second))
        jobs = [([self._evidence_key(set_id)], added) for set_id, added in by_set.items()]
        await self._connection.run(_ADD_EVIDENCE, jobs)

    async def grade(self, starts: Mapping[Catalog, int]) -> None:
        """Read the evidence for each catalog's terms from a place on, and set their difficulty."""
        parts = [
            (catalog, catalog.terms[start : start + MAX_ARGUMENTS])
            for catalog, first in starts.items()
            for start in range(first, len(catalog.terms), MAX_ARGUMENTS)
        ]
        if not parts:
            return
        known = [self._model.known_evidence(catalog.set_id, terms) for catalog, terms in parts]
        evidence: Floats = np.concatenate(known)
        if self._live:
            commands = [("HMGET", self._evidence_key(each.set_id), *terms) for each, terms in parts]
            values = [value for reply in await read(self._connection, commands) for value in reply]
            data = b"".join([value or _NO_EVIDENCE for value in values])
            evidence = evidence + np.frombuffer(data, "<f8").reshape(-1, 2)
        table = parts[0][0].table
        slots = np.array([slot for catalog, terms in parts for slot in catalog.slots(terms)])
        table.evidence[slots], table.difficulty[slots] = evidence, self._model.difficulty(evidence)
        for catalog, first in starts.items():
            catalog.regraded += len(catalog.terms) - first
            catalog.graded = len(catalog.terms)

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
