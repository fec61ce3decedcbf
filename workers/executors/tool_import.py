"""How an isolated child finds a tool: it imports the module or script that declared it."""

import importlib
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import FrameType

from ...ledger.config.handlers import Handler
from ...ledger.config.tools import TOOL_PREFIX
from ...ledger.errors import ConfigError, describe

_SCRIPT = "__counterfoil_main__"
# While a child imports a tool's file, the tools that the file declares are collected here by id.
_collected: dict[str, Handler] | None = None


def origin_of(frame: FrameType, folder: Path) -> str:
    """Names the module that this frame runs in, or gives the path of its script."""
    names = frame.f_globals
    if spec := names.get("__spec__"):
        return str(spec.name)
    if os.path.isfile(script := names.get("__file__") or ""):
        return os.path.join(os.curdir, os.path.relpath(script, folder))
    return "__main__"


def require_importable(frame: FrameType, origin: str) -> None:
    if frame.f_code.co_name != "<module>" or origin == "__main__":
        raise ConfigError(
            "another process must be able to import an isolated tool. "
            "Declare it at the top level of a file, or remove `isolation`."
        )


def collect(tool_id: str, handler: Handler) -> None:
    if _collected is not None:
        _collected[tool_id] = handler


def require_not_importing() -> None:
    if _collected is not None:
        raise ConfigError(
            "An isolated tool's file uses its Toolbox while it is imported. "
            'Put that part under `if __name__ == "__main__":`.'
        )


def load_tool(reference: str, folder: Path) -> Handler:
    global _collected
    origin, _, tool_id = reference.removeprefix(TOOL_PREFIX).rpartition(":")
    found = _collected = {}
    try:
        _import(origin, folder)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{reference!r}: {describe(error)}") from None
    finally:
        _collected = None
    if tool_id not in found:
        raise ConfigError(f"{reference!r}: importing {origin} does not declare that tool")
    return found[tool_id]


def _import(origin: str, folder: Path) -> None:
    loader = SourceFileLoader(_SCRIPT, str(folder / origin))
    if os.sep in origin and (spec := spec_from_loader(_SCRIPT, loader)):
        sys.modules[_SCRIPT] = module_from_spec(spec)
        loader.exec_module(sys.modules[_SCRIPT])
    else:
        importlib.import_module(origin)
