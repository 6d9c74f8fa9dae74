"""The versions of recallq that a run measures. All of them run on this Python and its libraries."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.worker import Worker


class Checkout(NamedTuple):
    root: Path

    @property
    def variables(self):
        """What a process needs in its environment to import this checkout's recallq."""
        return {"PYTHONPATH": str(self.root / "worker")}

    def precompile(self):
        """Fills the cache of machine code as an image has it, so that no start compiles."""
        if (self.root / "worker" / "recallq" / "precompile.py").exists():
            command = [sys.executable, "-m", "recallq.precompile"]
            subprocess.run(command, env=os.environ | self.variables, check=True)

    def __str__(self):
        command = ["git", "-C", self.root, "describe", "--always", "--dirty"]
        commit = subprocess.run(command, capture_output=True, text=True).stdout.strip()
        return commit or self.root.name


THIS = Checkout(Path(__file__).parents[2])


class CheckoutWorker(Worker):
    """A checkout's worker, with the default session that the tests' workers shorten."""

    def __init__(self, checkout, settings, folder, **overrides):
        super().__init__(settings, folder, kafka_session_seconds=None, **overrides)
        self._env = self._env | checkout.variables
