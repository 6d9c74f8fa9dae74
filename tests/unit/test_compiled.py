"""Machine code is kept between runs where it can be, and no cache folder stops a run."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json
import os
import pwd
import sys

if "homeless" in sys.argv:
    pwd.getpwuid = {}.__getitem__

if "read-only" in sys.argv:
    # File modes do not bind root, so writes are refused as a read-only file system refuses them.
    def refuse_writes(event, arguments):
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if opens_to_write or event == "os.mkdir":
            raise OSError(30, "Read-only file system")

    sys.addaudithook(refuse_writes)

from recallq.compiled import compiled


@compiled
def double(number):
    return 2 * number


assert double(21) == 42
print(json.dumps("loaded" if double.stats.cache_hits else "compiled"))
"""


@pytest.fixture
def run(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    unset = {"HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"}
    environment = {name: value for name, value in os.environ.items() if name not in unset}

    def run(*conditions, **variables):
        command = [sys.executable, "-B", program, *conditions]
        return json.loads(subprocess.check_output(command, env=environment | variables))

    return run


def test_a_filled_cache_is_used_though_nothing_can_be_written(run, tmp_path):
    cache = str(tmp_path / "cache")
    assert run(NUMBA_CACHE_DIR=cache) == "compiled"
    assert run("read-only", "homeless", NUMBA_CACHE_DIR=cache) == "loaded"


def test_code_is_compiled_when_no_folder_can_be_written(run, tmp_path):
    assert run("read-only", HOME=str(tmp_path)) == "compiled"
    assert not (tmp_path / ".cache").exists()


def test_code_is_compiled_when_the_cache_cannot_be_read(run, tmp_path):
    assert run(NUMBA_CACHE_DIR=str(tmp_path / "program.py")) == "compiled"


def test_code_is_compiled_for_a_user_with_no_home(run):
    assert run("homeless") == "compiled"
