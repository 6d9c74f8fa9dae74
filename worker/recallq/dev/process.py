"""Child processes that never outlive their parent."""

import contextlib
import fcntl
import os
import random
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Self

from recallq.errors import RecallqError

HOST = "127.0.0.1"
# Below the range of outgoing connections, which could take the port of a server that restarts.
_PORTS = range(15_000, 32_000)
_untried_ports = iter(random.SystemRandom().sample(_PORTS, len(_PORTS)))
# Its standard input ends only when the parent dies, however that happens.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


def free_port() -> int:
    """A loopback port that nothing uses, and that no running process of this user was given.

    The port stays reserved until this process ends, so a server can stop and start again on it.
    """
    reservations = _port_reservations()
    for port in _untried_ports:
        with socket.socket() as probe, contextlib.suppress(OSError):
            fcntl.lockf(reservations, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind((HOST, port))
            return port
    raise RecallqError(f"No port is free on {HOST}")


@cache
def _port_reservations() -> int:
    """The descriptor of an empty file, in which a lock on byte N reserves port N."""
    path = Path(tempfile.gettempdir()) / f"recallq-ports-{os.getuid()}.lock"
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)


class Process:
    """A program that appends its output to `log`. It can be stopped and started again.

    It runs in a session of its own, so that Ctrl-C reaches only the parent, which then stops its
    children in order. A watchdog kills it if the parent dies first.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        log: Path,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.log = log.absolute()
        self.cwd = self.log.parent
        self._command = command
        self._env = env
        self._child: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        assert self._child, "not started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> Self:
        """Blocks until the program is ready. If it fails to start, nothing is left running."""
        self.kill()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._prepare()
            self._spawn()
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def wait(self, timeout: float | None = None) -> int:
        """The exit status. Raises subprocess.TimeoutExpired."""
        assert self._child, "not started"
        return self._child.wait(timeout)

    def stop(self, timeout: float = 15) -> None:
        """Sends SIGTERM, and SIGKILL after `timeout` seconds. Blocks until the program is gone."""
        try:
            if self._child:
                self._child.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._child.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """Sends SIGKILL to the program and its children, and blocks until it is gone."""
        if self._watchdog:
            self._watchdog.communicate()
            self._watchdog = None
        if self._child:
            self._child.kill()
            self._child.wait()

    def output(self) -> str:
        """What the program has written since it was last started."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def check(self) -> None:
        """Raises if the program has exited."""
        if not self.running:
            errors = re.findall(r"^Error: (.*)", self.output(), re.MULTILINE)
            cause = errors[-1] if errors else f"see {self.log}"
            raise RecallqError(f"{self.name} exited with status {self.wait()}: {cause}")

    def _prepare(self) -> None:
        """Runs before each start."""

    def _is_ready(self) -> bool:
        return True

    def _spawn(self) -> None:
        with self.log.open("ab") as log:
            self._log_start = os.fstat(log.fileno()).st_size
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.cwd,
                env=self._env,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._child.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _wait_until_ready(self, timeout: float = 180) -> None:
        deadline = time.monotonic() + timeout
        while not self._is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise RecallqError(f"{self.name} is not ready after {timeout} s: see {self.log}")
            time.sleep(0.05)
