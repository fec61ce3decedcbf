"""Whatever turns a request into events. Programs start from `Client` or `AsyncClient`."""

TYPE_CHECKING = False  # Not from `typing`, which the loop hook would then have to import.

if TYPE_CHECKING:
    from .client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> object:
    # On demand: the loop hook imports `fingerprints` from here before every tool call.
    if name in __all__:
        from . import client

        return getattr(client, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
