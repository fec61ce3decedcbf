"""The `counterfoil` command.

The modules here only declare commands. Each imports its work when it runs, so that `--help`
loads neither Redis nor pydantic.
"""

from . import acting, operating, reading, rule_commands
from .command import app

__all__ = ["acting", "main", "operating", "reading", "rule_commands"]


def main() -> None:
    app(prog_name="counterfoil")
