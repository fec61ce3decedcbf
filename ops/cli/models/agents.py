"""The `agents` command, which checks definition files against the safety rules."""

from pathlib import Path
from typing import Annotated, Any

from ....ledger.errors import InputError
from ....producers.models.agents import AGENTS_FOLDER, load_agent
from ..inputs import argument
from ..invocation import Invocation


async def agents(
    invocation: Invocation,
    paths: Annotated[list[str] | None, argument("Files or folders. Else .claude/agents.")] = None,
) -> bool:
    """Check agent definitions against the safety rules."""
    out = invocation.out
    records = [_checked(path) for place in paths or [AGENTS_FOLDER] for path in _files(place)]
    for record in records:
        if record["valid"]:
            terms = (
                f"{record['model_selector']['provider']}, {record['privacy_policy']}, "
                f"write authority {record['write_authority']}"
            )
            out.result(record, f"ok       {record['path']}: {terms}")
        else:
            out.result(record, f"invalid  {record['error']}", "red")
        for warning in record["warnings"]:
            out.say(f"         {warning}", "yellow")
    valid = sum(record["valid"] for record in records)
    out.say(f"\n{valid} valid, {len(records) - valid} invalid", "bold")
    return valid == len(records)


def _files(place: str) -> list[Path]:
    path = Path(place)
    if found := sorted(path.rglob("*.md")) if path.is_dir() else [path] * path.exists():
        return found
    raise InputError(f"No agent definition found at {place}. Name a .md file, or a folder of them.")


def _checked(path: Path) -> dict[str, Any]:
    where = {"path": str(path), "name": path.stem}
    try:
        agent, warnings = load_agent(path)
    except InputError as error:
        return where | {"valid": False, "error": str(error), "warnings": []}
    fields = agent.model_dump(mode="json", exclude={"instructions"})
    return where | {"valid": True, "error": None, "warnings": warnings} | fields
