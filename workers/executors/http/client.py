"""Sends one HTTP request, once, and knows whether any of it left.

Each request in flight has an httpx transport of its own, with one connection, and idle transports
are reused. httpx's shared pool rescans all its connections for every request. In requests for each
second of CPU time, with 1, 64 and 256 at once, that pool reached 1,450, 190 and 130, where this
module reached 1,450, 1,600 and 1,570.

httpx's `AsyncClient` is left out too. It would add cookies, a timeout of its own, and a log line
with each URL, which may hold a secret.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from functools import cache, lru_cache
from ssl import SSLContext
from typing import Any, NamedTuple

import httpx

from ....ledger.errors import InputError, describe
from ....ledger.events.evidence import Evidence
from ....ledger.formats.values import MAX_BYTES, storable
from ..base import TIMED_OUT, TOO_LATE
from .proxies import proxy_for

# A server that closes an idle connection just as it is reused looks like one that crashed after
# acting. Few close sooner than this.
_ONE = httpx.Limits(max_connections=1, keepalive_expiry=1.0)
# These are httpcore's trace events for the steps that come before a request's first byte.
_CONNECTING = ("connect_tcp.started", "start_tls.started", "setup_socks5_connection.started")
_SENDING = "send_request_headers.started"

COMMON_HEADERS = {"user-agent": "counterfoil", "accept": "application/json"}


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    text: str | None  # This is None if the body is larger than an output may be.


class _TooLate(Exception):
    pass


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()


class _Progress:
    """Follows a request through httpcore's trace, to tell whether any of it can have left.

    "Nothing was sent" needs proof, since it allows another attempt. If httpcore ever names its
    steps differently, the proof goes missing and the attempt is ambiguous.
    """

    def __init__(self, too_late: Callable[[], bool]) -> None:
        self._too_late = too_late
        self._sending = False
        self._connecting = False
        self._stopped = False

    async def trace(self, step: str, info: dict[str, Any]) -> None:
        # After a step has failed, the steps that follow only tidy up.
        self._stopped |= step.endswith(".failed")
        if self._stopped:
            return
        tunnelling = getattr(info.get("request"), "method", None) == b"CONNECT"
        self._connecting = tunnelling or step.endswith(_CONNECTING)
        if step.endswith(_SENDING) and not tunnelling:
            if self._too_late():
                raise _TooLate
            self._sending = True

    def sent_nothing(self, error: BaseException) -> bool:
        could_not_connect = isinstance(error, httpx.ConnectError | httpx.ProxyError)
        return not self._sending and (self._connecting or could_not_connect)


class HttpClient:
    def __init__(self, *, proxies: bool = True) -> None:
        """`proxies` says whether to use the proxies that the environment names."""
        self._proxy_for = lru_cache(256)(proxy_for) if proxies else None
        self._idle: defaultdict[str | None, list[httpx.AsyncHTTPTransport]] = defaultdict(list)

    async def send(self, request: httpx.Request, too_late: Callable[[], bool]) -> Reply | Evidence:
        """Returns the reply or, if none came, evidence of whether the request can have left."""
        url, progress = request.url, _Progress(too_late)
        if url.userinfo:
            next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        request.extensions = {"trace": progress.trace}
        try:
            proxy = self._proxy_for and self._proxy_for(url.scheme, url.host, url.netloc.decode())
            idle = self._idle[proxy]
            transport = (
                idle.pop() if idle else httpx.AsyncHTTPTransport(_tls(), limits=_ONE, proxy=proxy)
            )
        except Exception as error:
            return _never_sent(str(error) if isinstance(error, InputError) else describe(error))
        try:
            return TOO_LATE if too_late() else await _exchange(transport, request)
        except _TooLate:
            return TOO_LATE
        except asyncio.CancelledError as error:
            unsent = progress.sent_nothing(error)
            return _never_sent("no connection within the timeout") if unsent else TIMED_OUT
        except Exception as error:
            if progress.sent_nothing(error):
                return _never_sent(describe(error))
            detail = f"The request was sent, and its reply was lost ({describe(error)})."
            return Evidence("unclear", "reply_lost", storable(detail))
        finally:
            idle.append(transport)

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop().aclose()


async def _exchange(transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> Reply:
    async with aclosing(await transport.handle_async_request(request)) as response:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                return Reply(response.status_code, response.headers, None)
        text = body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
        return Reply(response.status_code, response.headers, text)


def _never_sent(cause: str) -> Evidence:
    return Evidence("retry", "receiver_unreachable", storable(f"Nothing was sent ({cause})."))
