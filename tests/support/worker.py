"""A real worker process, and waiting for it to catch up."""

import asyncio
import json
import os
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families
from pydantic import SecretStr

from recallq.dev.process import HOST, Process, free_port

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(settings, **overrides):
    """This process's environment, with `settings` and then `overrides` as RECALLQ_* variables."""
    values = {name: getattr(settings, name) for name in settings.model_fields_set} | overrides
    return os.environ | {
        f"RECALLQ_{name.upper()}": (
            value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        )
        for name, value in values.items()
        if value is not None
    }


class Worker(Process):
    """`with Worker(settings, tmp_path, model="ebisu") as worker:` waits until it is ready.

    `overrides` are settings, and `variables` any others of its environment. After `kill`,
    `start` runs it again.
    """

    def __init__(self, settings, folder, *, wait=True, variables=None, **overrides):
        self.address = f"{HOST}:{free_port()}"
        self._waits = wait
        # A short session, so that the group soon gives up on a killed replica.
        overrides = {"kafka_session_seconds": 3, "http": self.address, **overrides}
        log = folder / f"worker-{self.address.rpartition(':')[2]}.log"
        command = [sys.executable, "-m", "recallq", "worker"]
        env = environment(settings, **overrides) | (variables or {})
        super().__init__("The worker", command, log, env)

    def get(self, path):
        """The status and the body; (0, "") if nothing answers."""
        try:
            with _DIRECT.open(f"http://{self.address}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def ready(self):
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        status, text = self.get("/metrics")
        assert status == 200, self.output()
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def logs(self):
        """Its log since it last started. Fails on a line that is not JSON."""
        return [json.loads(line) for line in self.output().splitlines()]

    def check(self):
        assert self.running, f"The worker exited with status {self.wait()}:\n{self.output()}"

    def _is_ready(self):
        return not self._waits or self.ready()


async def drained(settings, *workers, timeout=120):
    """Returns once Redis holds all that is in the log. Fails at once if one of `workers` exits."""
    # Imported here, so that the fault suite can run workers without loading the product's insides.
    from recallq.errors import OutageError
    from recallq.kafka.lag import open_lag_reader
    from recallq.store.checkpoints import Checkpoints
    from recallq.store.connection import connect

    deadline, lag = time.monotonic() + timeout, None
    while True:
        try:
            async with open_lag_reader(settings) as reader, connect(settings.redis_url()) as redis:
                while lag := await reader.total(Checkpoints(redis, settings.namespace)):
                    await _pause(workers, deadline, lag)
                return
        except OutageError as error:
            await _pause(workers, deadline, error)


def wait_drained(settings, *workers, timeout=120):
    """`drained`, for a test that is not async."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, drained(settings, *workers, timeout=timeout)).result()


async def _pause(workers, deadline, state):
    for worker in workers:
        worker.check()
    logs = "".join(worker.output()[-3000:] for worker in workers)
    assert time.monotonic() < deadline, f"The lag is not zero: {state}\n{logs}"
    await asyncio.sleep(0.1)
