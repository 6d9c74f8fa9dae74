"""The steps of "Adding a model" in docs/models.md, taken on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import recallq
from tests.support.docs import code_blocks


def test_the_documented_model_passes_the_conformance_suite(tmp_path):
    package = shutil.copytree(Path(recallq.__file__).parent, tmp_path / "recallq")
    (package / "models/streak.py").write_text(code_blocks("models.md", "python")[-1])
    registry = package / "models/registry.py"
    registry.write_text(registry.read_text().replace('"hlr"', '"hlr", "streak"'))

    suite = Path(__file__).with_name("test_conformance.py")
    command = [sys.executable, "-m", "pytest", "-q", suite, "-k", "streak"]
    own_copy = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(command, env=os.environ | own_copy, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout  # It is 5 if no test matched.
