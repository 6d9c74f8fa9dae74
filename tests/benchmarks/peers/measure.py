"""Running the two peers and the floor."""

import hashlib
import math
import os
import subprocess
import sys
from pathlib import Path

from recallq.dev.cache import install_once
from recallq.dev.process import Process
from recallq.errors import RecallqError
from tests.benchmarks.costs import Cost, Costs, cpu_seconds
from tests.benchmarks.peers import batched, job, per_event
from tests.benchmarks.rig import open_rig

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_ROOT = Path(__file__).parents[3]
_PIPELINE = 500  # decks


async def measure_peers(bench, load, answers):
    """The costs of A and of B, on the same rounds of `answers` each. Raises if queues differ."""
    rounds = [load.answers(answers) for _ in range(1 + bench.rounds)]
    a, queues_a = await _run(bench, load, rounds, sys.executable, "per_event", per_event.pack)
    b, queues_b = await _run(bench, load, rounds, _quix_python(), "quix_app", batched.pack)
    if not same_queues(queues_a, queues_b):
        raise RecallqError("Peers A and B wrote different queues")
    return a, b


async def measure_floor(bench, load):
    """Redis's CPU for an HSET, a DEL and a ten-member ZADD, in long pipelines."""
    state = batched.pack((*job.PRIOR, 0))
    queue = {term: (rank + 1) / 11 for rank, term in enumerate(load.term_ids[: job.QUEUE_SIZE])}
    async with open_rig(bench) as rig:
        seed_peer(rig.redis, load, batched.pack)
        costs = Costs()
        for _ in bench.steps("the floor", 1 + bench.rounds):
            answers, before = load.answers(load.learners), cpu_seconds(rig.servers)
            pipeline = rig.redis.pipeline(transaction=False)
            for number, answer in enumerate(answers, 1):
                pipeline.hset(job.deck_key(answer), answer["term_id"], state)
                pipeline.delete(job.queue_key(answer))
                pipeline.zadd(job.queue_key(answer), queue)
                if number % _PIPELINE == 0:
                    pipeline.execute()
            pipeline.execute()
            costs.append(Cost(0, (cpu_seconds(rig.servers) - before) * 1e6 / len(answers), 0))
    return Costs(costs[1:]).redis


def seed_peer(redis, load, pack):
    """Gives each learner the deck that their template's history leads to."""
    packed = [
        {term: pack(state) for term, state in job.fold(load.history(template)).items()}
        for template in range(load.templates)
    ]
    pipeline = redis.pipeline(transaction=False)
    for learner in range(load.learners):
        pipeline.hset(job.deck_key(load.deck(learner)), mapping=packed[learner % load.templates])
        if learner % _PIPELINE == 0:
            pipeline.execute()
    pipeline.execute()


def read_queues(redis, answers):
    pipeline = redis.pipeline(transaction=False)
    for key in sorted(set(map(job.queue_key, answers))):
        pipeline.zrange(key, 0, -1, withscores=True)
    return pipeline.execute()


def same_queues(ours, theirs):
    return all(
        len(one) == len(other) == job.QUEUE_SIZE
        and all(a[0] == b[0] and math.isclose(a[1], b[1]) for a, b in zip(one, other, strict=True))
        for one, other in zip(ours, theirs, strict=True)
    )


async def _run(bench, load, rounds, python, module, pack):
    async with open_rig(bench) as rig:
        seed_peer(rig.redis, load, pack)
        addresses = rig.settings.kafka, rig.settings.redis_url(), rig.settings.topics.events
        command = [python, "-m", f"tests.benchmarks.peers.{module}", *addresses, rig.group]
        environment = os.environ | {"PYTHONPATH": str(_ROOT)}
        rig.start(Process(module, command, rig.folder / "peer.log", environment))
        costs = [await rig.cost(rounds[n]) for n in bench.steps(module, len(rounds))]
        answers = [answer for each in rounds for answer in each]
        return Costs(costs[1:]), read_queues(rig.redis, answers)


def _quix_python():
    def install(folder, report):
        report("Installing Quix Streams")
        python = folder / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", REQUIREMENTS], check=True)

    digest = hashlib.sha256(REQUIREMENTS.read_bytes() + sys.version.encode()).hexdigest()
    return install_once(f"quix-streams-{digest[:8]}", install) / "bin" / "python"
