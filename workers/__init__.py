"""Performs actions. Handlers need `Context` and the four answers; `Worker` runs them."""

from typing import TYPE_CHECKING, Any

from .answers import Context, Failed, Pending, Receipt, Retry

if TYPE_CHECKING:
    from .in_process import Worker

__all__ = ["Context", "Failed", "Pending", "Receipt", "Retry", "Worker"]


def __getattr__(name: str) -> Any:
    # On demand: every handler's module imports this one, and so does every isolated child.
    if name == "Worker":
        from .in_process import Worker

        return Worker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
