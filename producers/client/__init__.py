"""The Python clients."""

from ..audit.records import Archival, Erasure, Export, Recovery
from .async_client import AsyncClient
from .sync_client import Client

__all__ = ["Archival", "AsyncClient", "Client", "Erasure", "Export", "Recovery"]
