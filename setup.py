"""Installs the top-level folders as one package. pyproject.toml has all the other settings.

Without the common name `counterfoil`, a user's own `workers/` or `ops/` would shadow ours.
"""

from setuptools import find_packages, setup

FOLDERS = ["ledger", "projections", "producers", "workers", "ops"]

packages = find_packages(
    include=[*FOLDERS, *(f"{folder}.*" for folder in FOLDERS)],
    exclude=["ops.bench", "ops.bench.*"],  # The benchmarks run from a clone.
)
setup(
    packages=["counterfoil", *(f"counterfoil.{name}" for name in packages)],
    package_dir={"counterfoil": "front_door"} | {f"counterfoil.{name}": name for name in FOLDERS},
)
