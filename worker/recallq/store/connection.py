"""One way to talk to a single Redis or a cluster: few calls, each packed with many parts."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from hashlib import sha1
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec
from redis.asyncio import Redis, RedisCluster
from redis.crc import key_slot
from redis.exceptions import NoScriptError, RedisClusterException, RedisError, TryAgainError

from recallq.errors import DamagedStateError, RecallqError, RedisOutageError
from recallq.store.addresses import cluster_options, open_client
from recallq.store.routing import Call, Cluster, OnePrimary, ask

# One part of a call to a script: its keys, all in one slot, and its arguments.
# Bytes among those need `lua_string`.
Part = tuple[Sequence[str], Any]

OLDEST_REDIS = 7  # scripts declare flags
_PARTS_PER_CALL = 256  # Redis serves no reader during a call
_ON_CLUSTER = "1"
_ATTEMPTS = 20  # of a call that Redis keeps refusing while its slot migrates

_pack = msgspec.msgpack.Encoder().encode


def lua_string(data: bytes) -> msgspec.Raw:
    """Bytes for a part's arguments. Redis's MessagePack predates the type for bytes."""
    return msgspec.Raw(b"\xdb" + len(data).to_bytes(4) + data)


def packed(arguments: Any) -> msgspec.Raw:
    """A part's arguments, packed now so that what they were made of need not be kept."""
    return msgspec.Raw(_pack(arguments))


class Script:
    """A file in lua/. On a cluster, it gets one more argument.

    There a script must not write a key that it has deleted: while the key's slot migrates, Redis
    refuses any command on a key that is missing.
    """

    def __init__(self, name: str) -> None:
        self.source = files("recallq.store").joinpath("lua", f"{name}.lua").read_bytes()
        self.sha = sha1(self.source, usedforsecurity=False).hexdigest()


class Connection:
    """Its methods are for the busy paths, and `client` for the rest. Tasks may share one."""

    def __init__(self, client: Redis | RedisCluster, nodes: OnePrimary | Cluster) -> None:
        self.client = client
        self.nodes = nodes

    async def run(self, script: Script, parts: Sequence[Part]) -> list[Any]:
        """Return each part's reply. After an OutageError, any of the parts may have been applied.

        The script gets every part's keys in KEYS, and their arguments, packed, in ARGV[1].
        Parts in one slot run in the order given. Different slots run in any order.
        """
        if not parts:
            return []
        with outage():
            if self.nodes.sharded:
                return await self._run_by_slot(script, parts)
            starts = range(0, len(parts), _PARTS_PER_CALL)
            calls = [_call(script, parts[start : start + _PARTS_PER_CALL]) for start in starts]
            return list(chain(*await self._send(script, [0] * len(calls), calls)))

    def slot(self, key: str) -> int:
        return key_slot(key.encode()) if self.nodes.sharded else 0

    async def read_strings(self, groups: Sequence[Sequence[str]]) -> list[bytes | None]:
        """The values of all the keys, in order. A group shares a slot, and is read at one instant.

        Long strings cost Redis several times less this way than through a script.
        """
        if not groups:
            return []
        if not self.nodes.sharded:
            groups = [list(chain(*groups))]
        slots = [self.slot(keys[0]) for keys in groups]
        with outage():
            replies = await self._send(None, slots, [("MGET", *keys) for keys in groups])
        return [value for reply in replies for value in reply]

    async def _run_by_slot(self, script: Script, parts: Sequence[Part]) -> list[Any]:
        by_slot: dict[int, list[int]] = {}
        for position, (keys, _) in enumerate(parts):
            by_slot.setdefault(self.slot(keys[0]), []).append(position)
        calls = [
            _call(script, [parts[i] for i in group], _ON_CLUSTER) for group in by_slot.values()
        ]
        results = await self._send(script, list(by_slot), calls)
        replies: list[Any] = [None] * len(parts)
        for group, result in zip(by_slot.values(), results, strict=True):
            for position, reply in zip(group, result, strict=True):
                replies[position] = reply
        return replies

    async def _send(self, script: Script | None, slots: list[int], calls: list[Call]) -> list[Any]:
        """Resends only what Redis refused before running any of it."""
        results = await self.nodes.send(slots, calls)
        for attempt in range(_ATTEMPTS):
            failed = [i for i, result in enumerate(results) if isinstance(result, RedisError)]
            if not failed:
                return results
            for position in failed:
                if not isinstance(results[position], NoScriptError | TryAgainError):
                    raise results[position]
            await asyncio.sleep(0.005 * attempt)
            repeats = [
                ("EVAL", script.source, *calls[i][2:]) if script else calls[i] for i in failed
            ]
            again = await self.nodes.send([slots[i] for i in failed], repeats)
            for position, result in zip(failed, again, strict=True):
                results[position] = result
        raise RedisOutageError("Redis: a slot is still migrating")


def _call(script: Script, parts: Sequence[Part], *flags: str) -> Call:
    keys = [key for part_keys, _ in parts for key in part_keys]
    arguments = _pack([part_arguments for _, part_arguments in parts])
    return "EVALSHA", script.sha, len(keys), *keys, arguments, *flags


@contextmanager
def outage() -> Iterator[None]:
    """Turn what Redis or the network raises into an OutageError, or a DamagedStateError."""
    try:
        yield
    except (RedisError, RedisClusterException, OSError) as error:
        if "WRONGTYPE" in str(error):
            raise DamagedStateError("Redis: a key of recallq's holds the wrong type") from error
        raise RedisOutageError(f"Redis: {str(error) or 'no answer in time'}") from error


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Connection]:
    """Connect, recognising a cluster. Raises OutageError if Redis does not answer."""
    client, sentinel = open_client(url)
    async with AsyncExitStack() as stack:
        if sentinel:
            stack.push_async_callback(sentinel.aclose)
        stack.push_async_callback(client.aclose)
        with outage():
            if await _is_cluster(client):
                nodes = Cluster(client)
                stack.push_async_callback(nodes.close)
                await nodes.refresh()
                cluster_client = RedisCluster.from_url(url, **cluster_options(url))
                connection = Connection(await stack.enter_async_context(cluster_client), nodes)
            else:
                connection = Connection(client, OnePrimary(client))
        yield connection


async def _is_cluster(client: Redis) -> bool:
    # Unlike INFO, HELLO is open to every ACL user.
    reply = await ask(client.connection_pool, "HELLO", 2)
    server = dict(zip(reply[::2], reply[1::2], strict=True))
    version = server[b"version"].decode()
    if int(version.partition(".")[0]) < OLDEST_REDIS:
        raise RecallqError(f"Redis {version} is too old: recallq needs {OLDEST_REDIS} or later")
    if server[b"mode"] == b"sentinel":
        raise RecallqError("RECALLQ_REDIS names a Sentinel: use redis+sentinel://HOST:PORT/SERVICE")
    return bool(server[b"mode"] == b"cluster")
