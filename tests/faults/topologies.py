"""Redis alone, behind Sentinel and as a cluster, all on loopback."""

import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

from redis import Redis, RedisCluster
from redis.sentinel import Sentinel as SentinelClient

from recallq.dev.process import HOST, Process, free_port
from tests.support.servers import redis_server, wait_until

QUICK_SYNC = ["--repl-diskless-sync-delay", "0"]


def command(server, *arguments):
    """The raw reply of one server."""
    with Redis(HOST, server.port, protocol=2, decode_responses=True) as client:
        client.response_callbacks.clear()
        return client.execute_command(*arguments)


def connect(url):
    """A plain client for the URL of any of these topologies."""
    address = urlsplit(url)
    if address.scheme == "redis+sentinel":
        return SentinelClient([(address.hostname, address.port)]).master_for(address.path[1:])
    with Redis.from_url(url) as node:
        is_cluster = node.info("cluster")["cluster_enabled"]
    return RedisCluster.from_url(url) if is_cluster else Redis.from_url(url)


def is_primary(server):
    return command(server, "ROLE")[0] == "master"


class Topology(ExitStack):
    """`nodes` are the servers that hold data, and `url` is what a worker is given."""

    def __init__(self, folder, build=None):
        super().__init__()
        self.folder, self.build, self.nodes = folder, build, []

    def __enter__(self):
        try:
            self.url = self._start()
        except BaseException:
            self.close()
            raise
        return self

    def primaries(self):
        return [node for node in self.nodes if node.running and is_primary(node)]

    def replica_of(self, primary):
        """Waits until one is in sync."""

        def find():
            wanted = ["slave", HOST, primary.port, "connected"]
            return next((node for node in self.nodes if command(node, "ROLE")[:4] == wanted), None)

        return wait_until(find)

    def rejoin(self, node, primary):
        """Start a former primary again. A cluster makes it a replica by itself."""
        node.start()
        self.replica_of(primary)

    def back_up(self):
        for node in self.nodes:
            command(node, "SAVE")

    def restore_backup(self):
        """Every node is killed, and starts again from its snapshot."""
        for node in self.nodes:
            node.kill()
        for node in self.nodes:
            node.start()

    def _add_node(self, *args):
        server = redis_server(self.folder / f"redis-{len(self.nodes)}", args, build=self.build)
        self.callback(server.kill)
        self.nodes.append(server.start())
        return server


class Single(Topology):
    def _start(self):
        return self._add_node("--appendonly", "no").url


class Sentinel(Process):
    def __init__(self, folder, primary):
        self.port = free_port()
        folder.mkdir(parents=True)
        (folder / "sentinel.conf").write_text(
            f"bind {HOST}\nport {self.port}\nsentinel monitor main {HOST} {primary.port} 1\n"
            "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n"
        )
        arguments = [primary.program, "sentinel.conf", "--sentinel"]
        super().__init__("Sentinel", arguments, folder / "sentinel.log")

    def _is_ready(self):
        return "+slave slave" in self.output()


class Replicated(Topology):
    def _start(self):
        options = ["--appendonly", "no", *QUICK_SYNC]
        primary = self._add_node(*options)
        self._add_node(*options, "--replicaof", HOST, str(primary.port))
        self.replica_of(primary)
        sentinel = self.enter_context(Sentinel(self.folder / "sentinel", primary))
        return f"redis+sentinel://{HOST}:{sentinel.port}/main"

    def rejoin(self, node, primary):
        node.start()
        command(node, "REPLICAOF", HOST, primary.port)  # Sentinel would, after some seconds
        self.replica_of(primary)


class Cluster(Topology):
    """Three primaries, each with a replica."""

    def _start(self):
        options = ["--appendonly", "no", *QUICK_SYNC, "--cluster-enabled", "yes"]
        options += ["--cluster-node-timeout", "1500", "--cluster-replica-validity-factor", "0"]
        for _ in range(6):
            self._add_node(*options, "--cluster-port", str(free_port()))
        addresses = [f"{HOST}:{node.port}" for node in self.nodes]
        self._cli("create", *addresses, "--cluster-replicas", "1")
        self.wait_until_agreed()
        return self.nodes[0].url

    def wait_until_agreed(self):
        def agreed():
            views = [command(node, "CLUSTER", "SLOTS") for node in self.nodes]
            owners = {repr([(first, node[1]) for first, _, node, *_ in view]) for view in views}
            replicated = all(len(entry) > 3 for view in views for entry in view)
            up = all("state:ok" in command(node, "CLUSTER", "INFO") for node in self.nodes)
            return up and replicated and len(owners) == 1

        wait_until(agreed)

    def move_slots(self, source, target, count):
        self.wait_until_agreed()
        ids = [command(node, "CLUSTER", "MYID") for node in (source, target)]
        options = ["--cluster-from", ids[0], "--cluster-to", ids[1], "--cluster-slots", str(count)]
        self._cli("reshard", f"{HOST}:{source.port}", *options)

    def _cli(self, *arguments):
        server = self.nodes[0].program
        program = server.with_name(server.name.replace("-server", "-cli"))
        done = subprocess.run(
            [program, "--cluster", *arguments, "--cluster-yes"], capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
