"""Asks a person before a step that cannot be undone."""

import sys

import typer

from ...ledger.errors import InputError
from ..output.terminal import Output


def agreed(out: Output, otherwise: str) -> bool:
    """With nobody to ask, it refuses. `otherwise` then says how to go on without the question."""
    if out.json or not sys.stdin.isatty():
        raise InputError(f"Nothing was changed. {otherwise}")
    try:
        return typer.confirm("Go on?")
    except typer.Abort:
        return False
