"""The long form of the fault suite: `python -m tests.faults.soak`.

It starts its own Kafka and Redis on loopback, and stops by itself.
"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from tests.faults import faults, log_faults
from tests.faults.brokers import Brokers
from tests.faults.log_faults import frozen, running, stopped
from tests.faults.topologies import Cluster, Replicated, Single
from tests.faults.trial import Trial
from tests.support.servers import kafka_server

TOPOLOGIES = {"single": Single, "sentinel": Replicated, "cluster": Cluster}


def repertoire(trial, kafka, redis):
    """The faults that these servers allow, by name."""
    on_redis = [faults.out_of_memory, faults.flush_scripts, faults.drop_connections]
    if isinstance(redis, Single):
        on_redis.append(faults.restart_from_old_snapshot)
    else:
        on_redis.append(faults.fail_over_to_lagging_replica)
    if isinstance(redis, Cluster):
        on_redis.append(faults.reshard)
    on_trial = [
        faults.kill_worker,
        faults.freeze_worker,
        faults.add_partitions,
        faults.transactions,
        faults.compressed_batches,
        faults.scatter_one_user,
    ]
    return {
        **{fault.__name__: partial(fault, trial) for fault in on_trial},
        **{fault.__name__: partial(fault, trial, redis) for fault in on_redis},
        "scale": lambda: faults.scale(trial, 2 if len(trial.workers) > 2 else 4),
        **kafka_faults(trial, kafka),
        "redis_down": partial(faults.redis_down, trial, redis, 2),
    }


def kafka_faults(trial, kafka):
    if not isinstance(kafka, Brokers):
        return {"restart_broker": partial(faults.restart_broker, trial, kafka)}

    def unclean_election():
        state = trial.random.choice([running, frozen, stopped])
        log_faults.unclean_election(kafka, {trial: state}, send_again=True)

    def revoke_and_grant():
        log_faults.revoke_and_grant(trial, kafka, trial.random.choice(["events", "sets", "group"]))

    return {
        "kill_leader": partial(log_faults.kill_leader, trial, kafka),
        "unclean_election": unclean_election,
        "revoke_and_grant": revoke_and_grant,
    }


def plan(trial, kafka, redis, count, outage):
    """Every fault in turn, in seeded order, and once each the two that take minutes."""
    steps, choices = [], list(repertoire(trial, kafka, redis).items())
    while len(steps) < count:
        steps += trial.random.sample(choices, len(choices))
    steps = steps[:count]
    steps[count // 3] = "flush_one_primary", partial(faults.flush_one_primary, trial, redis)
    steps[count // 2] = "long_outage", partial(faults.redis_down, trial, redis, outage)
    return steps


def finale(trial, redis, mirror):
    """Faults that come last, because after them Kafka can no longer rebuild an empty Redis."""

    def recreate_topic():
        state = trial.random.choice([running, stopped])
        log_faults.recreate_topic_and_restore_backup(trial, redis, state)

    def switch_to_mirror():
        shift = trial.random.choice(["lower", "higher"])
        with_metadata = trial.random.choice([True, False])
        trial.worker_settings = {}  # the mirror asks for no login
        log_faults.switch_to_mirror_and_restore_backup(
            trial, redis, mirror.bootstrap, shift=shift, with_metadata=with_metadata
        )

    return [("recreate_topic", recreate_topic), ("switch_to_mirror", switch_to_mirror)]


def start_kafka(folder, brokers):
    if brokers == "three":
        return Brokers(folder)
    return kafka_server(folder, {"broker.session.timeout.ms": 2000})


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--answers", default=1_000_000, type=click.IntRange(1, 20_000_000))
@click.option(
    "--faults",
    "count",
    default=50,
    type=click.IntRange(6, 500),
    help="A topic that is created again and a switch to a mirror follow them.",
)
@click.option("--kafka", "brokers", default="three", type=click.Choice(["three", "single"]))
@click.option("--redis", "topology", default="cluster", type=click.Choice(list(TOPOLOGIES)))
@click.option("--outage", default=120, help="Seconds of the one long Redis outage.")
@click.option("--seed", default=1)
def main(answers, count, brokers, topology, outage, seed):
    folder, started, done = Path(tempfile.mkdtemp(prefix="recallq-soak-")), time.time(), Counter()
    click.echo(f"Logs and data are in {folder}")
    with (
        start_kafka(folder / "kafka", brokers) as kafka,
        kafka_server(folder / "mirror") as mirror,
        TOPOLOGIES[topology](folder) as redis,
        ExitStack() as stack,
    ):
        trial = Trial(folder, kafka.bootstrap, redis.url, seed=seed, users=500, replicas=2)
        trial.patience = 900
        if isinstance(kafka, Brokers):
            log_faults.create_topics_while_a_broker_is_down(trial, kafka)
            log_faults.limit_workers_to_least_rights(trial, kafka)
        stack.enter_context(trial)
        steps = plan(trial, kafka, redis, count, outage) + finale(trial, redis, mirror)
        for number, (name, fault) in enumerate(steps, 1):
            # Each fault meets a backlog, on top of the steady load.
            trial.load.produce(max(0, answers * number // len(steps) - trial.load.count))
            fault()
            trial.confirm_progress()
            done[name] += 1
            seconds = time.time() - started
            click.echo(f"{seconds:5.0f} s  {trial.load.count:>10,} answers  {number:3} {name}")
        trial.verify()
    click.echo(f"Passed: {trial.load.count:,} answers through {done.total()} faults: {dict(done)}")


if __name__ == "__main__":
    main()
