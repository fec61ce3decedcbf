"""The route `/mcp`. The MCP SDK is optional and slow to import, so it is loaded on first use."""

import asyncio
import logging
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from ...ledger.errors import NotFound
from ...producers.api.access import caller_of
from ...producers.api.problems import Forbidden
from ...projections.ledger import Ledger

if TYPE_CHECKING:
    from .http import HttpEndpoint

logger = logging.getLogger("counterfoil")

PATH = "/mcp"
_NO_SDK = "`/mcp` and `mcp_servers` need the MCP SDK. Install Counterfoil with its `mcp` extra."
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class McpRoute:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._loading: asyncio.Task[HttpEndpoint] | None = None

    def start(self) -> None:
        """Upstreams start with the server, since approved actions may be waiting for them."""
        if self._ledger.config.mcp_servers:
            try:
                self._endpoint()
            except NotFound as error:
                logger.warning("%s", error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        self._check_origin(request.headers.get("origin"))
        caller = await caller_of(request)
        await (await asyncio.shield(self._endpoint())).handle(caller, scope, receive, send)

    def _check_origin(self, origin: str | None) -> None:
        """The protocol asks for this, so that a web page cannot reach a server on its visitor's
        own network. Hosts that are not browsers send no origin.
        """
        allowed = (*_LOOPBACK, urlsplit(self._ledger.config.console_url).hostname)
        try:
            is_allowed = origin is None or urlsplit(origin).hostname in allowed
        except ValueError:
            is_allowed = False
        if not is_allowed:
            raise Forbidden("A page of that origin may not use /mcp. It must be `console_url`'s.")

    def _endpoint(self) -> "asyncio.Task[HttpEndpoint]":
        if self._loading is None:
            if find_spec("mcp") is None:
                raise NotFound(_NO_SDK)
            self._loading = asyncio.create_task(self._load())
        return self._loading

    async def _load(self) -> "HttpEndpoint":
        module = await asyncio.to_thread(import_module, ".http", __package__)
        endpoint: HttpEndpoint = module.HttpEndpoint(self._ledger)
        return endpoint

    async def close(self) -> None:
        if self._loading:
            await (await self._loading).close()
