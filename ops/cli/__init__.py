"""The `counterfoil` command.

The modules here only declare commands. Each imports its work when it runs, so that `--help`
loads neither Redis nor pydantic.
"""

from . import acting, advising, auditing, governing, integrating, operating, reading, serving
from .command import app

__all__ = [
    "acting",
    "advising",
    "auditing",
    "governing",
    "integrating",
    "main",
    "operating",
    "reading",
    "serving",
]


def main() -> None:
    app(prog_name="counterfoil")
