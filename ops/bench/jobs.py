"""The work that is measured. Every system runs these same functions."""

from typing import Any


def nothing(args: dict[str, Any]) -> None:
    pass


async def nothing_async(args: dict[str, Any]) -> None:
    pass
