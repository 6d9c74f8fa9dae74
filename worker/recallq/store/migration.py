"""Taking a namespace over from workers that write format 2.

Nothing else is needed to migrate: `format2` reads the old decks, each is rewritten when it is next
saved, and the rescoring that follows any upgrade saves them all.
"""

import asyncio
from typing import Final

import structlog

from recallq.store.commands import read, write
from recallq.store.connection import Connection
from recallq.store.keys import FORMAT_VERSION, Keys
from recallq.store.preflight import check_format

log = structlog.get_logger()

# A worker of format 2 looks at the format every ten seconds, and exits once that is another.
# Until then it would take a deck of the present format for a damaged one.
HANDOVER_SECONDS: Final = 13


async def claim_format(connection: Connection, namespace: str) -> None:
    """Record the present format, and return once no older worker should be writing.

    Raises RecallqError if the stored format is one that this version cannot read.
    """
    keys = Keys(namespace)
    stored = await check_format(connection, namespace)
    if stored is not None and stored != FORMAT_VERSION:
        # It comes first, so that whoever sees the new format sees this too.
        await write(connection, [("SET", keys.handover, "", "EX", HANDOVER_SECONDS)])
    if stored != FORMAT_VERSION:
        await write(connection, [("SET", keys.format, str(FORMAT_VERSION))])

    (milliseconds_left,) = await read(connection, [("PTTL", keys.handover)])
    if milliseconds_left > 0:
        log.info("waiting for workers of the last format to exit", seconds=milliseconds_left / 1000)
        await asyncio.sleep(milliseconds_left / 1000)
