"""Sends one HTTP request, once, and knows whether any of it left."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from ssl import SSLContext
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx

from ..ledger.errors import describe
from ..ledger.evidence import Evidence
from ..ledger.values import MAX_BYTES, storable
from .calling import TIMED_OUT, TOO_LATE

# A server that closes an idle connection just as it is reused looks like one that crashed after
# acting. Few close sooner than this.
_ONE = httpx.Limits(max_connections=1, keepalive_expiry=1.0)


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    text: str | None  # None past the limit.


class _TooLate(Exception):
    pass


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()


def _proxy_for(scheme: str, address: bytes) -> str | None:
    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(address.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class HttpClient:
    """One httpx transport for each request in flight: a shared pool rescans all its connections
    for every request, and is several times slower.

    httpx's client is left out, and with it cookies, redirects, a timeout of its own, and a log line
    with each URL, which may hold a secret.
    """

    def __init__(self, *, proxies: bool = True) -> None:
        """`proxies` says whether the environment's are used."""
        self._proxy_for = lru_cache(256)(_proxy_for) if proxies else None
        self._idle: defaultdict[str | None, list[httpx.AsyncHTTPTransport]] = defaultdict(list)

    async def send(self, request: httpx.Request, too_late: Callable[[], bool]) -> Reply | Evidence:
        """The reply, or what its absence proves."""
        left = False

        async def trace(step: str, info: dict[str, Any]) -> None:
            nonlocal left
            if step.endswith("send_request_headers.started") and (
                info["request"].method != b"CONNECT"
            ):
                if too_late():
                    raise _TooLate
                left = True

        request.extensions = {"trace": trace}
        try:
            return await self._exchange(request)
        except _TooLate:
            return TOO_LATE
        except asyncio.CancelledError:
            return TIMED_OUT if left else _never_sent("no connection within the timeout")
        except Exception as error:
            if left:
                detail = f"The request was sent, and its reply was lost ({describe(error)})."
                return Evidence("unclear", "reply_lost", storable(detail))
            return _never_sent(describe(error))

    async def _exchange(self, request: httpx.Request) -> Reply:
        url = request.url
        if url.userinfo:
            next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        proxy = self._proxy_for(url.scheme, url.netloc) if self._proxy_for else None
        idle = self._idle[proxy]
        transport = (
            idle.pop() if idle else httpx.AsyncHTTPTransport(_tls(), limits=_ONE, proxy=proxy)
        )
        try:
            response = await transport.handle_async_request(request)
            try:
                return Reply(response.status_code, response.headers, await _text(response))
            finally:
                await response.aclose()
        finally:
            idle.append(transport)

    async def close(self) -> None:
        for idle in list(self._idle.values()):
            while idle:
                await idle.pop().aclose()


async def _text(response: httpx.Response) -> str | None:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _never_sent(cause: str) -> Evidence:
    return Evidence("retry", "receiver_unreachable", storable(f"Nothing was sent ({cause})."))
