"""The `advise` command, which puts a file of tasks to the pool of models."""

from pathlib import Path
from typing import Annotated, Any

from ....ledger.config.file import config_from
from ....ledger.config.pool_files import POOL_FILE, ROLES_FILE
from ....ledger.config.schema import Config
from ....ledger.errors import InputError
from ....ledger.formats import files, paths
from ....producers.models.agents import Agent, find_agent
from ....producers.models.contract import Overrides
from ....producers.models.envelope import LISTS
from ....workers.models.advice import advise as ask_for_advice
from ....workers.models.inline_actions import leased
from ...output.terminal import Output, notice
from ..inputs import argument, check_id, flag, option, require_file
from ..invocation import Invocation

_USABLE_STATUSES = ("completed", "partial")


async def advise(
    invocation: Invocation,
    file: Annotated[str, argument("Task contracts; - for standard input.")],
    role: Annotated[str | None, option("In place of the task's agent_role.", "NAME")] = None,
    model: Annotated[str | None, option("In place of the task's model_tag.", "NAME")] = None,
    shadow: Annotated[bool, flag("--shadow", "Review another's result.")] = False,
    primary_summary: Annotated[str | None, option("The result to review.", "TEXT")] = None,
    agent: Annotated[str | None, option("Run as this agent definition.", "NAME")] = None,
    agents_dir: Annotated[Path, option("Where definitions are.", "DIR")] = Path(".claude/agents"),
    pool: Annotated[str | None, option("An agent-pool.yaml, in place of `models`.", "FILE")] = None,
    roles: Annotated[str | None, option("An agent-roles.yaml.", "FILE")] = None,
    run: Annotated[str | None, option("Count it against this run.", "ID")] = None,
) -> bool:
    """Ask a model of the pool for advice, which always requires review."""
    config = _config_with_pool(invocation, pool, roles)
    overrides = Overrides(role, model, shadow, primary_summary)
    tasks = _read_tasks(file)
    check_id(run, "--run")
    if agent is not None and overrides.names_model:
        raise InputError("An agent names its own model. Leave out --model or --agent.")
    if not config.models:
        notice(f"No model is declared. Add `models` to the config, or write an {POOL_FILE}.")
    elif config.roles == {}:
        notice(f"No role is declared, so no task can pass. List the roles in an {ROLES_FILE}.")

    def definition() -> Agent | None:
        return None if agent is None else find_agent(agent, agents_dir)

    statuses = []
    async with invocation.ledger(config) as ledger, leased(ledger) as worker:
        tenant = ledger.tenant(invocation.tenant)
        for task in tasks:
            envelope = await ask_for_advice(tenant, task, overrides, definition, run, worker)
            statuses.append(envelope["status"])
            _show(invocation.out, envelope)
    return all(status in _USABLE_STATUSES for status in statuses)


def _config_with_pool(invocation: Invocation, pool: str | None, roles: str | None) -> Config:
    """Returns the config with the models of --pool and the roles of --roles.

    A config that declares no models uses the `agent-pool.yaml` in its folder, if there is one.
    """
    config = invocation.config()
    named = {"models": pool, "roles": roles}
    if not pool and not config.models and (config.folder / POOL_FILE).is_file():
        named["models"] = str(config.folder / POOL_FILE)
    found = {key: str(Path(file).absolute()) for key, file in named.items() if file}
    for file in found.values():
        require_file(file)
    if not found:
        return config
    switches = {"pool": (config.document or {}).get("pool")}
    loaded = config_from(found | switches, config.folder)
    changes: dict[str, Any] = {"roles": loaded.roles}
    if "models" in found:
        runs = config.runs.model_copy(update={"models": None})  # Those models are being replaced.
        changes |= {"models": loaded.models, "pool": loaded.pool, "runs": runs}
    return config.model_copy(update=changes)


def _read_tasks(file: str) -> list[dict[str, Any]]:
    records = files.read_records(file) or [files.FileRecord(None, files.display_name(file))]
    for value, where in records:
        if not isinstance(value, dict):
            raise InputError(
                f"{where}: a task is a mapping with task_id, orchestrator, mode, agent_role "
                "and objective."
            )
    return [record.value for record in records]


def _show(out: Output, envelope: dict[str, Any]) -> None:
    metrics, advised = envelope["metrics"], envelope["receipt"] is not None
    cause = f" ({metrics['error_category']})" if "error_category" in metrics else ""
    out.result(envelope, f"{envelope['task_id'] or 'task'}: {envelope['status']}{cause}", "bold")
    out.say(envelope["summary"])
    for name in LISTS:
        if envelope[name]:
            out.say(f"\n{name.replace('_', ' ').capitalize()}:", "bold")
            for item in envelope[name]:
                out.say(f"- {paths.as_text(item)}")
    if envelope.get("result") is not None:
        out.say(paths.as_text(envelope["result"]))
    if advised:
        out.say(
            f"\nAdvice from {envelope['model_tag']}, which requires review. "
            f"Its confidence: {envelope['confidence']:g}."
        )
    out.say(f"Logged as {envelope['action_id']}.\n", "dim")
