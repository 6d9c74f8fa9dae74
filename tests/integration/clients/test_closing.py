"""A client that nobody closes goes quietly."""

import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.worker import environment

# Each use opens a producer, a pool of Redis connections and a subscription.
PRELUDE = """
import asyncio, atexit, gc, os, sys, threading
from recallq.client import AsyncClient, Client

def use(client):
    sent = client.answer("ana", "s", "t", correct=True)
    client.wait_for(sent, timeout=0.05)

async def use_async(client):
    sent = await client.answer("ana", "s", "t", correct=True)
    await client.wait_for(sent, timeout=0.05)
"""

PROGRAMS = {
    "left open": """
        client = Client()
        use(client)
    """,
    "used while Python exits": """
        client = Client()
        atexit.register(use, client)
        use(client)
    """,
    "dropped just before the exit": """
        use(Client())
    """,
    "collected": """
        client = Client()
        client.cycle = client
        use(client)
        (thread,) = [each for each in threading.enumerate() if each.name == "recallq"]
        del client
        gc.collect()
        thread.join()
        gc.collect()
    """,
    "used in a child": """
        client = Client()
        use(client)
        if os.fork() == 0:
            use(client)
            sys.exit()
        assert os.wait()[1] == 0
        use(client)
    """,
    "collected in a child": """
        client = Client()
        use(client)
        if os.fork() == 0:
            del client
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        use(client)
    """,
    "async, outliving its loops": """
        client = AsyncClient()
        asyncio.run(use_async(client))
        asyncio.run(use_async(client))
    """,
    "async, dropped as its loop ends": """
        async def main(turns):
            await use_async(AsyncClient())
            for _ in range(turns):
                await asyncio.sleep(0)

        for turns in range(4):
            asyncio.run(main(turns))
    """,
    "async, collected": """
        async def main():
            await use_async(AsyncClient())
            while len(asyncio.all_tasks()) > 1:
                gc.collect()
                await asyncio.sleep(0.01)

        asyncio.run(main())
    """,
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_an_unclosed_client_prints_nothing(settings, program):
    # Python 3.12 and later warn of any fork in a process that has threads.
    flags = ["-W", "default::ResourceWarning", "-W", "ignore::DeprecationWarning"]
    command = [sys.executable, *flags, "-c", PRELUDE + dedent(program)]
    env = environment(settings, partitions=1)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
