"""The Python clients."""

from ..audit.records import Erasure, Export
from .async_client import AsyncClient
from .sync_client import Client

__all__ = ["AsyncClient", "Client", "Erasure", "Export"]
