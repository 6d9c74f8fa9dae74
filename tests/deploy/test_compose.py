import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from recallq.settings import Settings
from tests.support.servers import tool

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
def services():
    command = [tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    return json.loads(subprocess.check_output(command))["services"]


def test_workers_can_be_scaled_and_find_the_servers(services):
    worker = services["worker"]
    assert not {"ports", "container_name"} & set(worker)
    env = worker["environment"]
    settings = Settings(**{name.removeprefix("RECALLQ_").lower(): env[name] for name in env})
    assert f"//{settings.kafka}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert settings.redis_url() == f"redis://redis:{services['redis']['ports'][0]['target']}"


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_mounted_files_exist(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    sources = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    assert sources
    assert [source for source in sources if not source.exists()] == []


def test_image_is_not_root_and_copies_what_the_build_context_holds(services):
    build = services["worker"]["build"]
    dockerfile = Path(build["context"], build["dockerfile"])
    steps = [line.split() for line in dockerfile.read_text().splitlines() if line]
    assert [step[1] for step in steps if step[0] == "USER"] == ["10001:10001"]
    copies = [step[1:-1] for step in steps if step[0] == "COPY" and "--from" not in step[1]]
    ignore_rules = Path(f"{dockerfile}.dockerignore").read_text().split()
    assert copies
    for source in (source for sources in copies for source in sources):
        assert Path(build["context"], source).exists()
        assert f"!{source}" in ignore_rules


def test_image_compiles_as_root_with_the_variables_that_it_runs_with():
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    before, module, after = re.split(r"\nRUN python -m (\S+)\n", last_stage)
    assert find_spec(module)
    assert "NUMBA_CPU_NAME=generic" in before
    assert "NUMBA_CACHE_DIR=/opt/" in before  # The chart and Compose mount over /tmp.
    assert "NUMBA" not in after
    assert "\nUSER " not in before
