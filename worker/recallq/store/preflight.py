"""What must be true of Redis before a worker writes to it."""

import re

from redis.exceptions import ClusterCrossSlotError, NoPermissionError

from recallq.errors import OutageError, RecallqError
from recallq.store.commands import read
from recallq.store.connection import Connection, outage
from recallq.store.keys import FORMAT_VERSION, READABLE_FORMATS, Keys
from recallq.store.routing import ask

_PROBED_KEYS = 32  # enough to reach more than one shard, where a proxy compares those
# Proxies word this refusal in their own ways.
_CROSS_SLOT = re.compile(r"cross.?slot|same (hash )?slot", re.IGNORECASE)


async def check_eviction(connection: Connection) -> bool:
    """Raise RecallqError if a primary may evict our keys. False if an ACL hides the policy.

    `volatile-*` policies are safe, since nothing worth keeping has a time to live.
    """
    with outage():
        for primary in connection.nodes.primaries:
            try:
                # Managed services forbid CONFIG, but allow INFO.
                info = (await ask(primary, "INFO", "memory")).decode()
            except NoPermissionError:
                return False
            if policy := re.search(r"maxmemory_policy:(allkeys\S*)", info):
                raise RecallqError(
                    f"Redis has the eviction policy {policy[1]}, which would silently drop"
                    " learners' data: set maxmemory-policy to noeviction"
                )
    return True


async def check_scripts(connection: Connection, namespace: str) -> None:
    """Raise RecallqError if Redis passes for one server, yet wants each script's keys in one slot.

    A proxy in front of shards does that. It would also hide the lost writes of a single shard.
    """
    keys = Keys(namespace)
    probes = [("EXISTS", keys.learner(f"probe-{number}")) for number in range(_PROBED_KEYS)]
    try:
        await read(connection, probes)
    except OutageError as error:
        cause = error.__cause__
        if isinstance(cause, ClusterCrossSlotError) or _CROSS_SLOT.search(str(cause)):
            raise RecallqError(
                "Redis shows itself as one server but refuses a script with keys of several slots,"
                " as a proxy in front of shards does: turn on the database's OSS Cluster API, or"
                " use an unsharded database"
            ) from None
        raise


async def check_format(connection: Connection, namespace: str) -> int | None:
    """The stored format, if there is one. Raises RecallqError if this version cannot read it."""
    key = Keys(namespace).format
    (stored,) = await read(connection, [("GET", key)])
    if stored is None:
        return None
    if not stored.isdigit() or int(stored) not in READABLE_FORMATS:
        raise RecallqError(
            f"{key} says that the stored format is {stored[:20].decode(errors='replace')!r}, but"
            f" this version of recallq knows formats up to {FORMAT_VERSION}: upgrade it"
        )
    return int(stored)
