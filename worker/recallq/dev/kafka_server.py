"""One Apache Kafka node on loopback, as both broker and KRaft controller."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from recallq.dev.kafka_install import java_home, kafka_jars
from recallq.dev.process import HOST, Process, free_port
from recallq.errors import RecallqError

# A quick start and little CPU matter more here than peak speed.
_JVM_OPTIONS = [
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dlog4j2.level=INFO",  # for a Kafka from PATH, which logs through Log4j
]
_ONE_SMALL_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "log.dirs": "data",  # relative, so that no character of the folder's path needs escaping
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,  # how long a start after a kill waits for its old self
    "controller.quorum.election.timeout.ms": 200,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


class KafkaServer(Process):
    """Kafka with its data and log in `folder`. It keeps its ports when started again.

    `config` adds or overrides broker properties. `listeners` maps the name of each further
    listener to its protocol, as in {"TLS": "SSL"}, and `ports` then has its port under that name.
    `format_args` go to Kafka's storage tool, as in ["--add-scram", ...]. The nodes of one cluster
    need the same `cluster_id`, of 22 letters and digits.

    Creating one installs Kafka if need be, and raises UnavailableError if that fails.
    """

    def __init__(
        self,
        folder: Path,
        config: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        format_args: Sequence[str] = (),
        cluster_id: str | None = None,
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.folder = folder
        self.ports = {name: free_port() for name in protocols}
        self.bootstrap = f"{HOST}:{self.ports['PLAINTEXT']}"
        self.config = {**_ONE_SMALL_NODE, **self._network(protocols), **(config or {})}
        self.cluster_id = cluster_id or uuid.uuid4().hex[:22]
        self._format_args = format_args
        self._java = [str(java_home() / "bin" / "java"), *_JVM_OPTIONS, "-cp", f"{kafka_jars()}/*"]
        command = [*self._java, "kafka.Kafka", "server.properties"]
        super().__init__("Kafka", command, folder / "kafka.log")

    def _network(self, protocols: Mapping[str, str]) -> dict[str, object]:
        addresses = ",".join(f"{name}://{HOST}:{port}" for name, port in self.ports.items())
        return {
            "listeners": addresses,
            "advertised.listeners": addresses,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"1@{HOST}:{self.ports['CONTROLLER']}",
        }

    def _prepare(self) -> None:
        lines = [f"{name}={value}\n" for name, value in self.config.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        if not (self.folder / "data" / "meta.properties").exists():
            self._format()

    def _format(self) -> None:
        command = [*self._java, "kafka.tools.StorageTool", "format", "--config=server.properties"]
        command += [f"--cluster-id={self.cluster_id}", *self._format_args]
        with Process("Kafka's storage tool", command, self.log) as tool:
            if tool.wait() != 0:
                raise RecallqError(f"Kafka could not format its storage: see {self.log}")

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.output()
