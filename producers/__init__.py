"""Whatever turns a request into events. Programs start from `Client` or `AsyncClient`."""

from .async_client import AsyncClient
from .client import Client

__all__ = ["AsyncClient", "Client"]
