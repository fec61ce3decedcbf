"""The console: server-rendered pages for the people who approve, resolve and watch."""

from .routes import install

__all__ = ["install"]
