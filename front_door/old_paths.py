"""Keeps the modules that held a public name in a release importable after they have moved.

Editors complete imports with these paths, and pickled records and errors contain them.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

MOVED = {
    "counterfoil.producers.async_client": "counterfoil.producers.client.async_client",
    "counterfoil.projections.records": "counterfoil.projections.queries.records",
    "counterfoil.projections.verdicts": "counterfoil.projections.claims.verdicts",
    "counterfoil.workers.in_process": "counterfoil.workers.worker",
    "counterfoil.workers.toolbox.box": "counterfoil.workers.toolbox.toolbox",
    "counterfoil.workers.toolbox.sandbox": "counterfoil.workers.testing.sandbox",
}


class OldPaths:
    """An import hook that answers an old path with the very module that is at the new one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty module, which `exec_module` replaces."""

    def exec_module(self, module: object) -> None:
        name = vars(module)["__name__"]
        sys.modules[name] = import_module(MOVED[name])
