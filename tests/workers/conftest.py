import asyncio
import uuid

import pytest

from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.events.evidence import Evidence
from counterfoil.ledger.queue import Token
from counterfoil.ops.bench.local_server import LocalServer
from counterfoil.producers.actions import admission, pauses
from counterfoil.producers.actions.validation import validate
from counterfoil.producers.requests import Request
from counterfoil.projections.ledger import Ledger
from counterfoil.workers.actions.capacity import Capacity
from counterfoil.workers.actions.dispatcher import Dispatcher
from counterfoil.workers.executors.base import Executor


class Held(Executor):
    """Keeps every attempt running until the test ends it."""

    def __init__(self):
        self.tasks, self.results = [], []

    def start(self, task):
        self.tasks.append(task)
        self.results.append(asyncio.get_running_loop().create_future())
        return self.results[-1]


class Scene:
    """One capability, with a queue and a tenant that no other test shares."""

    def __init__(self, run, store, redis, size=10, **terms):
        self.run, self._redis = run, redis
        self.name = f"c{uuid.uuid4().hex}"
        capability = {"id": self.name, "handler": "builtins:dict", **terms}
        config = Config.model_validate({"capabilities": [capability]})
        self.ledger = Ledger(store.store, config, store.builds, patient=False)
        self.tenant = self.ledger.tenant(self.name)
        self.executor, self.capacity = Held(), Capacity(size)
        self.dispatcher = self.worker("w1", self.capacity)

    def worker(self, name, capacity, **more):
        capability = self.ledger.config.by_id[self.name]
        return Dispatcher(self.ledger, capability, self.executor, capacity, name, **more)

    def validated(self, action_id, **more):
        request = Request(self.name, {"order": action_id}, action_id, **more)
        return validate(request, self.name, self.ledger.config, self.ledger.builds)

    def submit(self, *ids, **more):
        validated = [self.validated(id_, **more) for id_ in ids]
        self.run(admission.submit(self.tenant, validated, "agent"))

    def pause(self, capability=None):
        self.run(pauses.pause(self.tenant, pauses.scope_of(capability, None), None, None))

    def turn(self):
        return self.run(self.dispatcher.take_turn(self.name, has_token=True))

    def started(self):
        self.run(asyncio.sleep(0))
        return [task.context.action_id for task in self.executor.tasks]

    def end(self, says, **more):
        """Ends the attempts that are running, and waits until that is recorded."""
        self.started()
        for result in self.executor.results:
            if not result.done():
                result.set_result(Evidence(says, **more))
        self.run(self.capacity.drain(40, overrunning_too=True))

    def hold_token(self):
        """As a worker does when it takes the token off the queue."""
        self.run(self.ledger.store.tokens.issue(Token(self.name, self.name)))
        self._redis.delete(f"rq:queue:counterfoil.{self.name}")

    def tokens(self):
        return self._redis.llen(f"rq:queue:counterfoil.{self.name}")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("redis")
    with LocalServer(folder, "--appendfsync", "no") as server, asyncio.Runner() as runner:
        config = Config.model_validate({"store": {"durability": "relaxed"}})
        ledger = runner.run(Ledger.open(config, server.url))
        ledger.store.tokens.issue_soon = lambda *_: None  # Only a turn issues tokens here.
        yield runner.run, ledger, server.redis
        runner.run(ledger.close())


@pytest.fixture
def scene(store):
    made = []
    yield lambda **terms: made.append(Scene(*store, **terms)) or made[-1]
    for each in made:
        each.run(each.capacity.abandon())
