"""Real replicas, sentinels and clusters on loopback, with replication that can lag or stall."""

import re
import subprocess
from contextlib import ExitStack, suppress

import redis
from redis.crc import key_slot

from counterfoil.ops.bench.local_server import LocalServer, free_port
from support import eventually
from support.proxy import SlowLink

SERVICE = "ledger"
QUICK_SYNC = ("--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")


def is_primary(server):
    with suppress(redis.ConnectionError):  # A sentinel hangs up on the clients of one it promotes.
        return server.redis.info("replication")["role"] == "master"


def catch_up(primary, replicas):
    """Until that many replicas have all that the primary has."""
    goal = max(1, primary.redis.info("replication")["master_repl_offset"])

    def level():
        states = [
            v for k, v in primary.redis.info("replication").items() if re.match(r"slave\d", k)
        ]
        return sum(state["state"] == "online" and state["offset"] >= goal for state in states)

    eventually(lambda: level() >= replicas)


def certificate(folder):
    """Server options for TLS on `--tls-port`, and the query that makes a URL trust it."""
    folder.mkdir(parents=True, exist_ok=True)
    key, cert = str(folder / "key.pem"), str(folder / "cert.pem")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    options = ("--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
    query = f"ssl_ca_certs={cert}&ssl_certfile={cert}&ssl_keyfile={key}"
    return (*options, "--tls-replication", "yes"), query


class Servers(ExitStack):
    """With `tls`, each has a second port, `public`, which is the one that others are told of."""

    def __init__(self, folder, *options, tls=()):
        super().__init__()
        self._folder = folder
        self._options = options
        self._tls = tls
        self._count = 0

    def _new_folder(self):
        self._count += 1
        (folder := self._folder / f"server{self._count}").mkdir(parents=True)
        return folder

    def _start(self, *options, folder=None, config=None):
        public = free_port()
        tls = (*self._tls, "--tls-port", str(public)) if self._tls else ()
        server = LocalServer(folder or self._new_folder(), *options, *tls, config=config)
        server.public = public if tls else server.port
        return self.enter_context(server)

    def add(self, *options):
        return self._start(*QUICK_SYNC, *self._options, *map(str, options))

    def slow_link(self):
        link = SlowLink()
        self.callback(link.close)
        return link

    def hang(self):
        self.primary.freeze()
        self.link.lose_replication()

    def crash(self):
        self.hang()
        self.primary.kill()
        self.link.cut()

    def promoted(self):
        return eventually(lambda: next(filter(is_primary, self.replicas), None), 90)


class Replicated(Servers):
    """A primary and its replicas, and sentinels if asked for. Without TLS, `link` is between."""

    def start(self, replicas=1, sentinels=0, sentinel_lines=(), down_after_ms=2_000):
        self.primary = self.add()
        port = self.primary.public
        if not self._tls:
            self.link = self.slow_link()
            self.link.target, port = port, self.link.port
        self.replicas = [self.add("--replicaof", "127.0.0.1", port) for _ in range(replicas)]
        self.catch_up()
        lines = [
            f"sentinel monitor {SERVICE} 127.0.0.1 {port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {SERVICE} {down_after_ms}",
            f"sentinel failover-timeout {SERVICE} 5000",
            *sentinel_lines,
        ]
        self.sentinels = [self._sentinel(lines) for _ in range(sentinels)]
        for sentinel in self.sentinels:
            eventually(lambda sentinel=sentinel: self._knows_everyone(sentinel))
        self.hosts = ",".join(f"127.0.0.1:{sentinel.public}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{self.hosts}/{SERVICE}" if sentinels else self.primary.url
        return self

    def _sentinel(self, lines):
        config = (folder := self._new_folder()) / "sentinel.conf"
        config.write_text("".join(f"{line}\n" for line in lines))
        return self._start("--sentinel", folder=folder, config=config)

    def _knows_everyone(self, sentinel):
        replicas = sentinel.redis.sentinel_slaves(SERVICE)
        ready = [replica for replica in replicas if replica.get("master-link-status") == "ok"]
        others = sentinel.redis.sentinel_master(SERVICE)["num-other-sentinels"]
        return (len(ready), others) == (len(self.replicas), len(self.sentinels) - 1)

    def catch_up(self):
        catch_up(self.primary, len(self.replicas))


class Sharded(Servers):
    """A cluster and a server for the queue. If `replicated`, `link` leads to the first shard."""

    def start(self, shards=2, replicated=False, node_timeout_ms=15_000):
        self._node_timeout_ms = node_timeout_ms
        self.queue = self.enter_context(LocalServer(self._new_folder()))
        announced = ()
        if replicated and not self._tls:
            self.link = self.slow_link()
            announced = ("--cluster-announce-port", self.link.port)
        self.shards = [self._node(*announced), *(self._node() for _ in range(shards - 1))]
        self.primary = self.shards[0]
        self.replicas = [self._node() for _ in self.shards] if replicated else []
        if announced:
            self.link.target = self.primary.port
        for n, shard in enumerate(self.shards):
            slots = (n * 16384 // shards, (n + 1) * 16384 // shards - 1)
            ask(shard, "CLUSTER", "ADDSLOTSRANGE", *slots)
            ask(shard, "CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        nodes = [*self.shards, *self.replicas]
        for n, node in enumerate(nodes):
            for other in nodes[:n]:
                ask(other, "CLUSTER", "MEET", "127.0.0.1", node.public, node.bus)
        for node in nodes:
            eventually(lambda node=node: b"cluster_state:ok" in ask(node, "CLUSTER", "INFO"))
        for node, shard in zip(self.replicas, self.shards, strict=False):
            shard_id = ask(shard, "CLUSTER", "MYID")
            eventually(lambda node=node, id_=shard_id: id_ in ask(node, "CLUSTER", "NODES"))
            ask(node, "CLUSTER", "REPLICATE", shard_id)
        if replicated:
            self.catch_up()
            eventually(
                lambda: all(ask(n, "CLUSTER", "NODES").count(b"slave") == shards for n in nodes)
            )
        self.hosts = ",".join(f"127.0.0.1:{node.public}" for node in self.shards)
        self.url = f"redis://{self.hosts}"
        return self

    def _node(self, *options):
        bus = free_port()
        cluster = ("--cluster-enabled", "yes", "--cluster-port", bus)
        patience = ("--cluster-node-timeout", self._node_timeout_ms)
        node = self.add(*cluster, *patience, "--cluster-require-full-coverage", "no", *options)
        node.bus = bus
        return node

    def is_whole(self):
        views = [ask(shard, "CLUSTER", "INFO") for shard in self.shards]
        return all(b"cluster_state:ok" in view and b"slots_ok:16384" in view for view in views)

    def tenant_on(self, shard):
        """By the slots as they were first shared out."""
        names = (f"t{n}" for n in range(1000))
        return next(t for t in names if key_slot(t.encode()) * len(self.shards) // 16384 == shard)

    def catch_up(self):
        for shard in self.shards:
            catch_up(shard, 1)


def ask(server, *command):
    """The raw reply, which the client's own methods would parse in ways of their own."""
    link = redis.Connection(host="127.0.0.1", port=server.port, protocol=2)
    try:
        link.send_command(*command)
        return link.read_response()
    finally:
        link.disconnect()
