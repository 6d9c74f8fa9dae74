"""Prints, as JSON, what a namespace holds of some users at a time. Either version can run it."""

import asyncio
import json
import sys

from recallq.client.inspection import inspect
from recallq.settings import Settings


async def snapshot(now, users):
    async with inspect(Settings()) as inspector:
        exports = {user: await inspector.export(user, now) for user in users}
        return {"exports": exports, "model": (await inspector.live_model()).model_dump()}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(snapshot(float(sys.argv[1]), sys.argv[2:])), default=str))
