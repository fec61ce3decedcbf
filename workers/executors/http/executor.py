"""The executor for `http`: it builds a request, sends it once, and judges the reply."""

from ....ledger.config.capabilities import Http
from ....ledger.errors import InputError
from ....ledger.events.evidence import Evidence
from ..base import Executor, Setup, Task
from .client import HttpClient
from .replies import judge_reply
from .requests import build_request


class HttpExecutor(Executor):
    def __init__(self, setup: Setup) -> None:
        self._spec: Http = setup.settings
        self._environment = setup.config.environment
        self._client = HttpClient()

    async def perform(self, task: Task) -> Evidence:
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
