"""The client for synchronous programs. It holds no rule: every call runs `AsyncClient`'s."""

import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ...ledger.config.schema import Config
from ...ledger.errors import StoreError
from ...ledger.runtime.background_loop import BackgroundLoop
from ...projections.queries.records import Action
from .async_client import AsyncClient
from .record_iterator import RecordIterator

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _like(original: Callable[..., Any], method: F) -> F:
    return functools.update_wrapper(method, original, ("__name__", "__doc__"))  # type: ignore[return-value]


def _blocking(
    original: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop().run(original(self._client, *args, **kwargs))

    return _like(original, method)


def _iterating(
    original: Callable[Concatenate[AsyncClient, P], RecordIterator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        listing = original(self._client, *args, **kwargs)
        while (page := self._loop().run(listing._next_page())) is not None:
            yield from page

    return _like(original, method)


class Client:
    """Submits, decides and reads for one tenant. Threads can share one, and then share commits.

    It holds the store's address, so it is trusted. `actor` is the name under which its requests
    are logged. It connects on first use, and again after a fork.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Config | None = None,
        url: str | None = None,
        tenant: str | None = None,
        *,
        actor: str = "client",
    ) -> None:
        self._client = AsyncClient(config, url, tenant, actor=actor)
        self.tenant = self._client.tenant
        self._lock = threading.Lock()
        self._background: BackgroundLoop | None = None
        self._pid = os.getpid()
        self._inherited: list[object] = []

    def __enter__(self) -> Self:
        try:
            self._loop().run(self._client._open())
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._notice_fork()
        with self._lock:
            background, self._background = self._background, None
            self._client._closed = True
        if background is not None:
            atexit.unregister(self.close)
            background.run(self._client.close())
            background.stop()

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            # Kept alive, since finalising them would disturb the sockets that the parent uses.
            self._inherited += (self._background, self._client._ledger)
            self._lock, self._background = threading.Lock(), None
            self._client._forget_parent()
            self._pid = os.getpid()

    def _loop(self) -> BackgroundLoop:
        self._notice_fork()
        with self._lock:
            if self._client._closed:
                raise StoreError("This client is closed. Make a new one.")
            if self._background is None:
                self._background = BackgroundLoop("counterfoil-client")
                atexit.register(self.close)
            return self._background

    # These two screen on the caller's thread, which may hold the import lock of a handler's module.

    def submit(
        self,
        capability: str,
        args: Mapping[str, Any] | None = None,
        *,
        action_id: str | None = None,
        run: str | None = None,
        about: str | Sequence[str] | None = None,
        dependencies: Mapping[str, Any] | None = None,
    ) -> Action:
        """Asks for an action. A refusal is returned, with status `refused`, and not raised."""
        screened = self._client._screen_one(
            capability=capability,
            args=args,
            action_id=action_id,
            run=run,
            about=about,
            dependencies=dependencies,
        )
        return self._loop().run(self._client._admit(screened))[0]

    def submit_many(self, actions: Iterable[Mapping[str, Any]]) -> list[Action]:
        """One answer for each action, in order. If one is malformed, none is submitted."""
        screened = self._client._screen(actions)
        return self._loop().run(self._client._admit(screened))

    wait = _blocking(AsyncClient.wait)
    wait_many = _blocking(AsyncClient.wait_many)
    approve = _blocking(AsyncClient.approve)
    deny = _blocking(AsyncClient.deny)
    cancel = _blocking(AsyncClient.cancel)
    retry = _blocking(AsyncClient.retry)
    resolve = _blocking(AsyncClient.resolve)
    action = _blocking(AsyncClient.action)
    actions = _iterating(AsyncClient.actions)
    receive = _blocking(AsyncClient.receive)
    report_usage = _blocking(AsyncClient.report_usage)
    checkpoint = _blocking(AsyncClient.checkpoint)
    limit_run = _blocking(AsyncClient.limit_run)
    admit = _blocking(AsyncClient.admit)
    invalidate = _blocking(AsyncClient.invalidate)
    check_claim = _blocking(AsyncClient.check_claim)
    check_claims = _blocking(AsyncClient.check_claims)
    logged_config = _blocking(AsyncClient.logged_config)
    call = _blocking(AsyncClient.call)
    run = _blocking(AsyncClient.run)
    calls = _iterating(AsyncClient.calls)
    runs = _iterating(AsyncClient.runs)
    budget = _blocking(AsyncClient.budget)
    budgets = _iterating(AsyncClient.budgets)
    circuit = _blocking(AsyncClient.circuit)
    circuits = _iterating(AsyncClient.circuits)
    events = _iterating(AsyncClient.events)
    history = _blocking(AsyncClient.history)
