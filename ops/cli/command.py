"""Turns an async function into a command, and turns its result or its error into an exit status."""

import inspect
import os
import sys
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import typer
import uvloop
from typer.core import TyperCommand

from ...ledger.errors import Conflict, CounterfoilError, NotFound, describe
from ..output.terminal import complain, notice
from .invocation import Invocation

YES, NO, COULD_NOT_RUN, INTERRUPTED = 0, 1, 2, 130

# A command takes the `Invocation` and then its own flags. It returns False if its answer is no.
Body = Callable[..., Coroutine[Any, Any, bool | None]]


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warns of a repeated option, since `--search a --search b` looks as if both counted."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter[Any](given).items():
            if times > 1 and not (option.multiple or option.is_flag):
                notice(f"warning: {option.opts[0]} was given {times} times. Only the last counts.")
        return super().parse_args(ctx, args)


def load_command(name: str, module_name: str, function: str | None) -> Any:
    with _errors_as_exit_status():
        module = import_module(f".{module_name}", __package__)
    app = typer.Typer(name=name, help=module.__doc__, no_args_is_help=True, add_completion=False)
    bodies = {name: getattr(module, function)} if function else module.SUBCOMMANDS
    for word, body in bodies.items():
        app.command(word, cls=_Command, help=inspect.getdoc(body))(_with_shared_options(body))
    return typer.main.get_command(app)


def _with_shared_options(body: Body) -> Callable[..., None]:
    """Typer reads flags from a signature, so this joins the body's with that of `Invocation`."""
    shared = inspect.signature(Invocation).parameters
    _, *own = inspect.signature(body).parameters.values()

    def run(**given: Any) -> None:
        with _errors_as_exit_status():
            invocation = Invocation(**{name: given.pop(name) for name in shared})
            answer = uvloop.run(body(invocation, **given))
        raise typer.Exit(NO if answer is False else YES)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def _errors_as_exit_status() -> Iterator[None]:
    try:
        yield
    except CounterfoilError as error:
        complain(str(error))
        raise typer.Exit(NO if isinstance(error, Conflict | NotFound) else COULD_NOT_RUN) from None
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.stderr.flush()
        os._exit(YES)
    except Exception as error:
        if os.environ.get("COUNTERFOIL_DEBUG"):
            raise
        complain(f"Unexpected {describe(error)}. Set COUNTERFOIL_DEBUG=1 to see where.")
        raise typer.Exit(COULD_NOT_RUN) from None
