"""The release that wrote format 2, taken from this repository's history."""

import io
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.servers import tool_on_path, unavailable

FORMAT_2_COMMIT = "af1dd0e"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The variables under which Python imports that release in place of this checkout."""
    command = [tool_on_path("git"), "archive", FORMAT_2_COMMIT, "worker"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        unavailable(f"This checkout's history lacks the commit {FORMAT_2_COMMIT}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "worker")}
