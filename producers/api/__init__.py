"""The HTTP API, as an ASGI application."""

from .app import create_app

__all__ = ["create_app"]
