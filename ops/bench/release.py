"""The first release as a baseline. Its source is taken from the repository's history."""

import io
import subprocess
import tarfile
from contextlib import ExitStack
from pathlib import Path

from ..processes import command_line
from .environments import SetupError
from .systems import Ours

COMMIT = "426ab7c"
_FOLDERS = ("ledger", "projections", "producers", "workers", "ops")


def unpack(folder: Path) -> Path:
    """A process that has this folder on its PYTHONPATH runs the first release."""
    archive = ["git", "-C", str(Path(__file__).parents[2]), "archive", COMMIT, *_FOLDERS]
    found = subprocess.run(archive, capture_output=True, check=False)
    if found.returncode:
        raise SetupError(f"This clone lacks commit {COMMIT}. Run `git fetch --unshallow`.")
    package = folder / "counterfoil"
    with tarfile.open(fileobj=io.BytesIO(found.stdout)) as source:
        source.extractall(package, filter="data")
    (package / "__init__.py").touch()
    return folder


class Released(Ours):
    """Its workers and its server run the release's code, with today's libraries."""

    def __init__(self, exits: ExitStack) -> None:
        super().__init__(exits)
        self._environment["PYTHONPATH"] = str(unpack(self.folder / "release"))

    def _lasting(self, *arguments: str) -> list[str]:
        return command_line(*arguments)
