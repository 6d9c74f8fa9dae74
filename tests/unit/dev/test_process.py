import socket
import subprocess
import sys

import psutil
import pytest

from recallq.dev import process
from recallq.dev.process import HOST, Process, free_port
from recallq.errors import RecallqError
from tests.support.servers import alive, redis_server, wait_until


def test_a_port_in_use_is_passed_over(monkeypatch):
    taken, free = free_port(), free_port()
    monkeypatch.setattr(process, "_untried_ports", iter([taken, free]))
    with socket.create_server((HOST, taken)):
        assert free_port() == free


def test_a_port_that_another_process_was_given_is_passed_over():
    reserved = free_port()
    script = (
        "import itertools; from recallq.dev import process\n"
        f"process._untried_ports = itertools.chain([{reserved}], process._untried_ports)\n"
        "print(process.free_port())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) != reserved


def test_stop_kills_a_program_that_ignores_sigterm_and_its_children(tmp_path):
    script = "trap '' TERM; sleep 60 & echo $!; wait"
    with Process("stubborn", ["sh", "-c", script], tmp_path / "log") as stubborn:
        child = psutil.Process(int(wait_until(stubborn.output)))
        stubborn.stop(timeout=0.1)
        assert not stubborn.running
        wait_until(lambda: not alive(child))


def test_a_program_dies_with_its_parent(tmp_path):
    script = (
        "import pathlib, time; from recallq.dev.process import Process\n"
        "child = Process('sleep', ['sleep', '60'], pathlib.Path('log')).start()\n"
        "print(child.pid, flush=True); time.sleep(60)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE
    ) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        assert alive(child)
        parent.kill()
    wait_until(lambda: not alive(child), timeout=20)


def test_check_gives_the_programs_own_error(tmp_path):
    with Process("It", ["sh", "-c", "echo 'Error: no model'; exit 3"], tmp_path / "log") as failed:
        failed.wait()
        with pytest.raises(RecallqError, match=r"^It exited with status 3: no model$"):
            failed.check()


def test_another_server_on_the_port_is_not_taken_for_ours(tmp_path):
    with redis_server(tmp_path / "first") as first:
        with pytest.raises(RecallqError, match=r"Redis exited .* see .*second/redis\.log"):
            redis_server(tmp_path / "second", port=first.port).start()
        assert first.running
