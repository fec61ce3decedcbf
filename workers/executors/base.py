"""One way to start an attempt, whichever kind of executor a capability has."""

import asyncio
from abc import ABC, abstractmethod

from ...ledger.config.capabilities import Capability, Http
from ...ledger.config.environment import Environment
from ...ledger.config.handlers import Build, Handler
from ...ledger.config.schema import Config
from ...ledger.errors import InputError
from ...ledger.events.evidence import Evidence
from .handlers import Task, bind, call_async, call_sync, is_async
from .http.client import HttpClient
from .http.replies import judge_reply
from .http.requests import build_request
from .process import IsolatedHandler
from .threads import Threads


class Executor(ABC):
    most_at_once: int | None = None
    can_stop = True  # Whether cancelling the future ends the work.

    @abstractmethod
    def start(self, task: Task) -> asyncio.Future[Evidence]:
        """The future never raises, and one that was cancelled still gives evidence."""

    async def prepare(self, attempts: int) -> None:  # noqa: B027
        """Does any slow set-up before the attempts' clocks start."""

    async def close(self) -> None:  # noqa: B027
        """Lets go of connections and processes."""


class PythonExecutor(Executor):
    def __init__(self, handler: Handler, threads: Threads, *, strict: bool = False) -> None:
        self.can_stop = is_async(handler)
        self._handler = bind(handler)
        self._threads = threads
        self._strict = strict

    def start(self, task: Task) -> asyncio.Future[Evidence]:
        if self.can_stop:
            return asyncio.create_task(call_async(self._handler, task, strict=self._strict))
        return self._threads.run(lambda: call_sync(self._handler, task, strict=self._strict))


class ProcessExecutor(Executor):
    def __init__(self, reference: str, config: Config) -> None:
        self.most_at_once = config.workers.processes
        self._children = IsolatedHandler(reference, config.folder)

    async def prepare(self, attempts: int) -> None:
        await self._children.warm_up(attempts)

    def start(self, task: Task) -> asyncio.Future[Evidence]:
        return asyncio.create_task(self._children.perform(task))

    async def close(self) -> None:
        await self._children.close()


class HttpExecutor(Executor):
    def __init__(self, spec: Http, environment: Environment) -> None:
        self._spec = spec
        self._environment = environment
        self._client = HttpClient()

    def start(self, task: Task) -> asyncio.Future[Evidence]:
        return asyncio.create_task(self._perform(task))

    async def _perform(self, task: Task) -> Evidence:
        try:
            request = build_request(self._spec, task)
        except InputError as error:
            return Evidence("failed", "request_invalid", f"Nothing was sent: {error}.")
        reply = await self._client.send(request, task.too_late)
        if isinstance(reply, Evidence):
            return reply
        text = reply.text and self._environment.redact_secrets(reply.text)
        effect = task.action.effect if task.action else "once"
        return judge_reply(self._spec, reply.status, reply.headers, text, effect)

    async def close(self) -> None:
        await self._client.close()


def executor_for(
    capability: Capability, build: Build, config: Config, threads: Threads
) -> Executor:
    if capability.models:
        from ..models.executor import ModelExecutor  # It builds on this module.

        return ModelExecutor(capability)
    if capability.http:
        return HttpExecutor(capability.http, config.environment)
    if capability.isolation and capability.handler:
        return ProcessExecutor(capability.handler, config)
    if build.handler is None:
        raise RuntimeError(f"{capability.id} is not built.")
    return PythonExecutor(build.handler, threads)
