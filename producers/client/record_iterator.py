"""An asynchronous iterator over records that are fetched a page at a time."""

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TypeVar

T = TypeVar("T")


class RecordIterator(AsyncIterator[T]):
    def __init__(self, pages: AsyncGenerator[list[T]]) -> None:
        self._pages = pages
        self._items: deque[T] = deque()

    async def __anext__(self) -> T:
        while not self._items:
            self._items.extend(await anext(self._pages))
        return self._items.popleft()

    async def _next_page(self) -> list[T] | None:
        """`Client` takes whole pages, so that it does not change threads for every record."""
        return await anext(self._pages, None)
