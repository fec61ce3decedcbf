"""Sends one HTTP request, once, and knows whether any of it left."""

import asyncio
from collections.abc import Callable
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from ssl import SSLContext
from typing import Any, NamedTuple

import httpx

from ..ledger.errors import describe
from ..ledger.evidence import Evidence
from ..ledger.values import MAX_BYTES, storable
from .calling import TIMED_OUT, TOO_LATE

# A server that closes an idle connection just as it is reused looks like one that crashed after
# acting. Few close sooner than this.
_KEEP_ALIVE_SECONDS = 1.0


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    text: str | None  # None past the limit.


class _TooLate(Exception):
    pass


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()


class HttpClient:
    """One httpx client for each request in flight: a shared pool rescans all its connections
    for every request, and is several times slower."""

    def __init__(self, *, proxies: bool = True) -> None:
        self._proxies = proxies  # Whether the environment's are used.
        self._idle: list[httpx.AsyncClient] = []

    def _take(self) -> httpx.AsyncClient:
        if self._idle:
            return self._idle.pop()
        return httpx.AsyncClient(
            verify=_tls(),
            trust_env=self._proxies,
            timeout=None,  # The attempt has a deadline. The default would add one of five seconds.
            follow_redirects=False,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            limits=httpx.Limits(max_connections=1, keepalive_expiry=_KEEP_ALIVE_SECONDS),
        )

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
        client = self._take()
        try:
            response = await client.send(request, stream=True)
            try:
                return Reply(response.status_code, response.headers, await _text(response))
            finally:
                await response.aclose()
        finally:
            self._idle.append(client)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


async def _text(response: httpx.Response) -> str | None:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _never_sent(cause: str) -> Evidence:
    return Evidence("retry", "receiver_unreachable", storable(f"Nothing was sent ({cause})."))
