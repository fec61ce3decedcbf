"""Commands that govern runs."""

from typing import TYPE_CHECKING, Annotated

import typer

from .command import command

if TYPE_CHECKING:
    from .invocation import Invocation


@command("Govern")
async def admit(
    invocation: "Invocation",
    file: Annotated[str, typer.Argument(help="A capsule, in YAML or JSON; - for standard input.")],
    run: Annotated[
        str | None, typer.Option(help="Weigh this run's budget and the cache, and log the verdict.")
    ] = None,
) -> bool:
    """Judge a context capsule: may this much go to a model, and to which one?"""
    from .runs import admit_file

    return await admit_file(invocation, file, run)


@command("Govern")
async def limit(
    invocation: "Invocation",
    run: Annotated[str, typer.Argument(help="The run's id.")],
    limits: Annotated[list[str], typer.Argument(metavar="NAME=N...", help="Such as turns=40.")],
) -> bool:
    """Give a run limits of its own, higher or lower than the config's."""
    from .runs import set_limits

    await set_limits(invocation, run, limits)
    return True


@command("Govern")
async def invalidate(
    invocation: "Invocation", capability: Annotated[str, typer.Argument(help="Its id.")]
) -> bool:
    """Forget every cached result of a capability."""
    from .runs import clear_cache

    await clear_cache(invocation, capability)
    return True


@command("Audit")
async def replay(
    invocation: "Invocation",
    other: Annotated[str, typer.Option("--with", metavar="CONFIG", help="The config to try.")],
    every: Annotated[bool, typer.Option("--all", help="List the unchanged ones too.")] = False,
) -> bool:
    """List the admissions that another config would have decided otherwise. Nothing is written."""
    from .audit.replay import replay_with

    await replay_with(invocation, other, every=every)
    return True


@command("Govern", "evaluate-rules")
async def evaluate_rules(
    invocation: "Invocation",
    pack: Annotated[str, typer.Argument(help="A rule pack, in YAML or JSON.")],
    context: Annotated[
        str, typer.Option(metavar="FILE", help="The data that rules name; - for standard input.")
    ],
) -> bool:
    """Apply a rule pack to a context. It passes only if a rule that does not block matches."""
    from .rules import evaluate_file

    return evaluate_file(invocation.out, pack, context)
