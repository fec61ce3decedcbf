"""Prints the requirements of `make test-oldest`.

Each runtime dependency is pinned to its floor in pyproject.toml, so the two cannot drift apart.
The tools that the tests need are pinned as in constraints.txt.
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
LINTERS = {"import-linter", "ruff", "types-jsonschema", "types-pyyaml"}
# These need newer releases than our floors. The Makefile names the tests that are left out.
TOO_NEW = {"langgraph", "mcp", "openai-agents", "openrouter", "schemathesis"}
TOO_NEW |= {"langgraph-checkpoint-sqlite", "pydantic-ai-slim"}


def name_of(requirement):
    return re.match(r"[\w-]*", requirement)[0].lower()


def at_floor(requirement):
    if not (found := re.match(r"([\w\[\]-]+)>=([\d.]+)", requirement)):
        raise SystemExit(f"pyproject.toml gives {requirement!r} no floor. Write NAME>=VERSION.")
    return f"{found[1]}=={found[2]}"


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    tested = {name_of(line): line for line in (ROOT / "constraints.txt").read_text().splitlines()}
    tested["opentelemetry-sdk"] = "opentelemetry-sdk"  # Each release needs the same one of the API.
    for requirement in project["dependencies"]:
        print(at_floor(requirement))
    for tool in project["optional-dependencies"]["dev"]:
        if name_of(tool) not in LINTERS | TOO_NEW:
            print(tested.get(name_of(tool), tool))
