"""The Python clients."""

from .async_client import AsyncClient
from .sync_client import Client

__all__ = ["AsyncClient", "Client"]
