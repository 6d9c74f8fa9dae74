"""Workers under load on given servers: what every fault acts on.

It knows the product only as a user does: by its commands, its HTTP address and its commits.
"""

import json
import random
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

from recallq.settings import Settings
from tests.faults.admin import Admin
from tests.faults.checker import ebisu_reference
from tests.faults.checker.check import Checker
from tests.faults.load import TERMS, Load
from tests.faults.topologies import connect
from tests.support.records import recallq
from tests.support.servers import wait_until
from tests.support.worker import Worker, environment

# Every answer is looked for in Redis. Beyond so many, recall is computed for some users only.
MOST_ANSWERS_SCORED = 200_000
# `recallq export USER` for each argument, in one interpreter because a start costs far more.
_EXPORT_EACH = """
import runpy, sys
for user in sys.argv[1:]:
    sys.argv[1:] = ["export", user]
    try:
        runpy.run_module("recallq", run_name="__main__")
    except SystemExit as exit:
        assert not exit.code
    print(end="\\0")
"""


class Trial(ExitStack):
    """`with Trial(...) as trial:` starts the workers and the load. End it with `verify`.

    `reference` is the checker's module for the model to run. `worker_settings` reach only the
    workers, and not the commands.
    """

    def __init__(
        self,
        folder,
        kafka,
        redis_url,
        *,
        seed=1,
        users=12,
        rate=200,
        replicas=1,
        reference=ebisu_reference,
        worker_settings=None,
    ):
        super().__init__()
        namespace = f"faults-{uuid.uuid4().hex[:12]}"
        model = folder / f"{namespace}.json"
        model.write_text(json.dumps(reference.MODEL_FILE))
        self.settings = Settings(
            kafka=kafka,
            redis=redis_url,
            namespace=namespace,
            model=str(model),
            partitions=6,
            learn=False,
        )
        self.topics = self.settings.topics
        self.admin = Admin(kafka)
        self.random = random.Random(seed)
        self.workers = []
        self.patience = 120  # seconds for the workers to catch up
        self.load = Load(self.settings, seed, users, rate)
        self._folder = folder
        self._replicas = replicas
        self._reference = reference
        self.worker_settings = worker_settings or {}

    def __enter__(self):
        try:
            self.add_workers(self._replicas)
            self.wait_ready()  # and so the topics are as recallq creates them
            self.load.define(TERMS[:20])
            self.load.produce(100)
            self.load.start()
            self.callback(self.load.stop)
            self.confirm_progress()
        except BaseException:
            self.close()
            raise
        return self

    def add_workers(self, count):
        for _ in range(count):
            worker = Worker(self.settings, self._folder, wait=False, **self.worker_settings)
            self.callback(worker.kill)
            self.workers.append(worker.start())

    @contextmanager
    def workers_stopped(self):
        """New workers start after the block, with the settings as they are then."""
        count = len(self.workers)
        while self.workers:
            worker = self.workers.pop()
            worker.stop()
            assert worker.wait() == 0, worker.output()
        yield
        self.add_workers(count)

    def switch_kafka(self, kafka):
        """Call it while the load is paused and the workers are stopped."""
        self.settings = self.settings.model_copy(update={"kafka": kafka})
        self.admin = Admin(kafka)
        self.load.connect(kafka)

    def total(self, metric):
        return sum(worker.metric(metric) for worker in self.workers)

    def status(self):
        """The JSON of `recallq status`, with its `exit_code`; None if it cannot reach a server.

        It costs a third of a second of CPU, so it is not for polling.
        """
        done = recallq(self.settings, "status", "--json")
        status = json.loads(done.stdout or "null")
        if status is None or status["redis"] == "unreachable":
            return None
        return status | {"exit_code": done.returncode}

    def wait_for(self, condition, interval=0.2):
        """Fails at once if a worker exits."""

        def met():
            for worker in self.workers:
                worker.check()
            return condition()

        return wait_until(met, self.patience, interval)

    def wait_ready(self):
        self.wait_for(lambda: all(worker.ready() for worker in self.workers))

    def confirm_progress(self):
        """Every worker is ready, and commits new erasures and answers, with all before them."""
        self.wait_ready()
        self.load.erase_both_ways()
        self.load.produce(50)
        self._wait_for_commits()

    def drain(self):
        """Waits until `recallq status` shows no lag, and returns it. The load must be still."""

        def status_without_lag():
            status = self.status()
            return status and status["lag"] == 0 and status

        self._wait_for_commits()
        return self.wait_for(status_without_lag, interval=1)

    @contextmanager
    def checker(self):
        with connect(self.settings.redis_url()) as redis:
            load = self.load
            yield Checker(redis, self.settings, self._reference, load.answers, load.definitions)

    def exports(self, users):
        command = [sys.executable, "-c", _EXPORT_EACH, *users]
        printed = subprocess.check_output(command, env=environment(self.settings), timeout=600)
        return [json.loads(export) for export in printed.split(b"\0")[:-1]]

    def verify(self):
        """Stops the load. Once no lag shows, all must be in Redis and nothing reported as lost."""
        self.load.stop()
        self.wait_ready()
        status = self.drain()
        users = self._users_to_score()
        with self.checker() as checker:
            checker.check_answers()
            for export in self.exports(users):
                checker.check_export(export)
            checker.check_queues(users, self.patience)
        assert status["exit_code"] == 0, status
        assert self.total("recallq_unacknowledged_losses") == 0
        assert self.total("recallq_dead_letters_total") == 0
        for worker in self.workers:
            assert not [line for line in worker.logs() if "exception" in line], worker.output()

    def _users_to_score(self):
        users = self.load.users
        share = min(1, MOST_ANSWERS_SCORED / self.load.count)
        return self.random.sample(users, round(share * len(users)))

    def _wait_for_commits(self):
        self.load.flush()
        ends = self.admin.ends(self.topics.events, self.topics.sets)

        def are_committed():
            commits = self.admin.commits(self.settings.namespace)
            return all(commits.get(partition, 0) >= end for partition, end in ends.items())

        self.wait_for(are_committed)
