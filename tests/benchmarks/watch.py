"""Watching a worker from outside, for long turns of its loop and for its peak memory."""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event

import psutil

_PAUSE_SECONDS = 0.02  # A turn can be under-measured by this much.
_TIMEOUT_SECONDS = 600
_LOOP_AGE = re.compile(r"^recallq_loop_age_seconds (\S+)", re.MULTILINE)


class Watch:
    """The worst that was seen in all of its `watching` blocks, and how long they took.

    A blocked event loop shows as a slow /healthz. A long turn that lets other tasks run shows
    only in the loop's age, which also counts an idle wait for records.
    """

    def __init__(self, worker):
        self.healthz_seconds = 0.0
        self.loop_age_seconds = 0.0
        self.peak_bytes = 0
        self.seconds = 0.0
        self._worker = worker
        self._began = 0.0

    @contextmanager
    def watching(self):
        """The worker may be started within the block."""
        self._began = time.monotonic()
        ended = Event()

        def repeat(probe):
            while not ended.is_set():
                # Until a worker has started, nothing answers.
                with suppress(ConnectionError, HTTPException):
                    probe()
                ended.wait(_PAUSE_SECONDS)

        probes = self._time_healthz, self._read_loop_age, self._read_memory
        with ThreadPoolExecutor(len(probes)) as threads:
            futures = [threads.submit(repeat, probe) for probe in probes]
            try:
                yield
            finally:
                self.seconds += time.monotonic() - self._began
                ended.set()
        for future in futures:
            future.result()
        self._read_memory()

    def _time_healthz(self):
        asked_at = time.monotonic()
        self._get("/healthz")
        self.healthz_seconds = max(self.healthz_seconds, time.monotonic() - asked_at)

    def _read_loop_age(self):
        age = float(_LOOP_AGE.search(self._get("/metrics"))[1])
        # The worker may have been paused before the block, which is no fault of its own.
        age = min(age, time.monotonic() - self._began)
        self.loop_age_seconds = max(self.loop_age_seconds, age)

    def _read_memory(self):
        if self._worker.running:
            self.peak_bytes = max(self.peak_bytes, _resident_bytes(self._worker.pid))

    def _get(self, path):
        with closing(HTTPConnection(self._worker.address, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()


def _resident_bytes(pid):
    """The peak so far on Linux, which misses nothing between samples. Elsewhere, the present."""
    if sys.platform != "linux":
        return psutil.Process(pid).memory_info().rss
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])
