"""Every example in docs/clients.md."""

import json
import subprocess
import sys

import pytest
import redis

from recallq.client import Client
from recallq.deck.fold import RECENT_EVENTS
from tests.support.docs import code_blocks, create_reader, redis_commands
from tests.support.node import DOCS, with_node
from tests.support.servers import wait_until
from tests.support.worker import environment


@pytest.fixture(scope="module")
def printed(live):
    """What the Python examples print. They leave the decks that the other examples read."""
    return [
        subprocess.check_output(
            [sys.executable, "-c", block], env=environment(live.settings), text=True
        )
        for block in code_blocks("clients.md", "python")
    ]


@pytest.fixture(scope="module")
def reader(live, printed):
    with Client(live.settings) as client:
        wait_until(lambda: len(client.sets("ana")) == 2)
    return create_reader(live.namespace, live.server)


def test_python(printed):
    *questions, progress = printed[0].splitlines()
    first, second, third = (line.partition(":")[0] for line in questions)
    assert first != second != third
    assert progress.startswith("Progress(")
    assert "capitals Peru" in printed[1]


def test_the_read_only_user_runs_every_command(live, reader):
    for command in redis_commands(live.namespace):
        if command[0] != "ACL":
            with redis.Redis.from_url(reader, protocol=2) as client:
                assert client.execute_command(*command), command


def test_the_read_only_user_can_do_no_more(live, reader):
    ana = f"{live.namespace}:{{ana}}"
    refused = [
        ("DEL", f"{ana}:queue:capitals"),
        ("ZADD", f"{ana}:queue:capitals", 0, "forward:Chad"),
        ("SPUBLISH", f"{ana}:status:capitals", ""),
        ("GET", f"{ana}:deck:capitals"),
        ("GET", "another:{ana}:status:capitals"),
        ("SCAN", 0),
    ]
    with redis.Redis.from_url(reader) as client:
        for command in refused:
            with pytest.raises(redis.exceptions.NoPermissionError):
                client.execute_command(*command)


def test_the_status_table_names_every_field(live, reader):
    with redis.Redis.from_url(reader) as client:
        status = json.loads(client.get(f"{live.namespace}:{{ana}}:status:capitals"))
    page = (DOCS / "clients.md").read_text(encoding="utf-8")
    assert [field for field in status if f"`{field}`" not in page] == []
    assert f"the last {RECENT_EVENTS} events" in page


def test_node(live, reader, examples):
    def run(*command):
        env = with_node(environment(live.settings, redis=reader))
        return json.loads(subprocess.check_output(command, cwd=examples, env=env))

    (documented,) = code_blocks("clients.md", "sh")
    assert run("sh", "-c", documented)["term_id"] == "Peru"

    user, script = "{odd}%", ("node", "next-question.mjs")
    with Client(live.settings) as client:
        for term in ("a:1", "b:2", "c:3", "d:4", "e:5"):
            sent = client.answer(user, "s", term, correct=True)
        first, second, *_ = client.next_questions(user, "s", after=sent, timeout=60)
    assert run(*script, user, "s", sent.event_id, sent.term_id)["term_id"] == first.term_id
    assert run(*script, user, "s", "never-sent", first.term_id)["term_id"] == second.term_id
