"""The log as server-sent events. An event's id is its seq, so a client resumes where it was."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ...ledger.errors import CounterfoilError
from ...projections.queries.events import EventList
from .access import Caller
from .long_polls import while_wanted
from .problems import problem_for

MEDIA_TYPE = "text/event-stream"
_HEARTBEAT_SECONDS = 15
_HEADERS = [
    (b"content-type", MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # Without it, nginx would hold events back.
]


class EventStream(Response):
    """Sends the events that match, and ends only if the listing has an `until`."""

    def __init__(self, caller: Caller, listing: EventList) -> None:
        super().__init__()
        self._caller = caller
        self._pages = listing.follow()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def pump() -> None:
            try:
                async for text in self._texts():
                    await write(text)
            except CounterfoilError as error:
                await write(f"event: error\ndata: {problem_for(error).model_dump_json()}\n\n")

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await write(": open\n\n")
        await while_wanted(self._caller.request, pump())
        await send({"type": "http.response.body"})

    async def _texts(self) -> AsyncIterator[str]:
        written = time.monotonic()
        async with aclosing(self._pages) as pages:
            async for page in pages:
                quiet = time.monotonic() - written > _HEARTBEAT_SECONDS
                # The key is checked after the read, so nothing that follows its revocation is sent.
                # The revocation is itself an event of this log, and so wakes an idle stream.
                if page is not None or quiet:
                    await self._caller.confirm()
                text = "".join(
                    f"id: {event.seq}\ndata: {event.model_dump_json()}\n\n" for event in page or ()
                )
                if text or quiet:
                    yield text or ": alive\n\n"
                    written = time.monotonic()
