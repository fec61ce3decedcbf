"""Commands for models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...ledger.errors import InputError
from .command import command

if TYPE_CHECKING:
    from .invocation import Invocation


def _text(help_: str, metavar: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=help_, metavar=metavar)
    return option


@command("Models")
async def advise(
    invocation: "Invocation",
    file: Annotated[str, typer.Argument(help="Task contracts; - for standard input.")],
    role: Annotated[str | None, _text("In place of the task's agent_role.", "NAME")] = None,
    model: Annotated[str | None, _text("In place of the task's model_tag.", "NAME")] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Review another's result.")] = False,
    primary_summary: Annotated[str | None, _text("The result to review.", "TEXT")] = None,
    agent: Annotated[str | None, _text("Run as this agent definition.", "NAME")] = None,
    agents_dir: Annotated[Path, _text("Where definitions are.", "DIR")] = Path(".claude/agents"),
    pool: Annotated[str | None, _text("An agent-pool.yaml, in place of `models`.", "FILE")] = None,
    roles: Annotated[str | None, _text("An agent-roles.yaml.", "FILE")] = None,
    run: Annotated[str | None, _text("Count it against this run.", "ID")] = None,
) -> bool:
    """Ask a model of the pool for advice, which always requires review."""
    from ...producers.models.contract import Overrides
    from .models.advice import advise_file, config_with_pool

    config = config_with_pool(invocation, pool, roles)
    overrides = Overrides(role, model, shadow, primary_summary)
    named = None if agent is None else (agent, agents_dir)
    return await advise_file(invocation, config, file, overrides, named, run)


@command("Models")
async def agents(
    invocation: "Invocation",
    paths: Annotated[
        list[str] | None, typer.Argument(help="Files or folders. Else .claude/agents.")
    ] = None,
) -> bool:
    """Check agent definitions against the safety rules."""
    from .models.agents import check_agents

    return check_agents(invocation.out, paths or [])


@command("Models")
async def route(
    invocation: "Invocation",
    file: Annotated[str | None, typer.Argument(help="Actions, or the args of model calls.")] = None,
    prompt: Annotated[str | None, _text("In place of a file.", "TEXT")] = None,
    capability: Annotated[str | None, _text("Whose candidates. Else every model.", "ID")] = None,
    privacy: Annotated[str | None, _text("Else the capability's, or internal.", "CLASS")] = None,
    role: Annotated[str | None, _text("Only models with this role.", "NAME")] = None,
    run: Annotated[str | None, _text("Alone: show which model this run is on.", "ID")] = None,
    fall_back: Annotated[
        str | None, _text("Move --run to its fallback, such as for operator_takeover.", "REASON")
    ] = None,
) -> bool:
    """Ask which model should take a call, and with what effort."""
    from .models.routes import route_calls, show_standing

    if run is not None and file is None and prompt is None:
        return await show_standing(invocation, run, fall_back)
    if fall_back is not None:
        raise InputError("--fall-back takes --run, and neither a file nor --prompt.")
    given = {"prompt": prompt, "privacy": privacy, "role": role}
    args = {name: value for name, value in given.items() if value is not None}
    return await route_calls(invocation, file, capability, args, run)


@command("Models")
async def probe(
    invocation: "Invocation",
    prompt: Annotated[str | None, _text("The made-up request to route.", "TEXT")] = None,
    no_effort: Annotated[bool, typer.Option("--no-effort", help="Ask the route only.")] = False,
    model: Annotated[str | None, _text("Else typesafe/jev-1.13.", "NAME")] = None,
    endpoint: Annotated[
        str | None, _text("https, or http on loopback. Else OpenRouter's.", "URL")
    ] = None,
    key_env: Annotated[str, _text("The variable with the key.", "NAME")] = "OPENROUTER_API_KEY",
    timeout: Annotated[str, _text("How long to wait.", "DURATION")] = "20s",
) -> bool:
    """Send one made-up decision to a Decisions API, and show what came of it. It is billed."""
    from .models.probe import probe

    settings = {"endpoint": endpoint, "model": model, "timeout": timeout}
    return await probe(
        invocation.out, settings, key_env, prompt, effort=not no_effort, invocation=invocation
    )
