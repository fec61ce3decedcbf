"""What every command shares: its four options, its exit codes and its way of reporting errors."""

import inspect
import os
import sys
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...ledger.errors import Conflict, CounterfoilError, NotFound, describe

if TYPE_CHECKING:
    from .invocation import Invocation

YES, NO, COULD_NOT_RUN, INTERRUPTED = 0, 1, 2, 130

app = typer.Typer(
    help="A ledger through which AI agents act on the world. Try `counterfoil demo` first.",
    epilog="Exit status: 0 yes; 1 it ran, and the answer is no; 2 it could not run.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

Body = Callable[..., Coroutine[Any, Any, bool]]


def _shared(name: str, kind: Any, default: Any, help_: str, **more: Any) -> inspect.Parameter:
    option = typer.Option(f"--{name}", help=help_, rich_help_panel="Every command", **more)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


_SHARED = [
    _shared("config", str | None, None, "Else COUNTERFOIL_CONFIG, else ./counterfoil.yaml."),
    _shared("url", str | None, None, "Else COUNTERFOIL_URL, else the embedded store."),
    _shared("tenant", str | None, None, "Else COUNTERFOIL_TENANT, else `default`."),
    _shared("json", bool, False, "One record a line, in place of tables."),
]


def command(
    panel: str | None, name: str | None = None, group: typer.Typer = app
) -> Callable[[Body], Body]:
    """Declares a command. Its body gets the `Invocation` first, and returns whether it is a yes."""

    def declare(body: Body) -> Body:
        def run(**given: Any) -> None:
            shared = {parameter.name: given.pop(parameter.name) for parameter in _SHARED}
            raise typer.Exit(_exit_code(lambda invocation: body(invocation, **given), shared))

        own = list(inspect.signature(body).parameters.values())[1:]
        run.__signature__ = inspect.Signature([*own, *_SHARED])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in (*own, *_SHARED)}
        group.command(name or body.__name__, help=inspect.getdoc(body), rich_help_panel=panel)(run)
        return body

    return declare


def _exit_code(
    body: Callable[["Invocation"], Coroutine[Any, Any, bool]], shared: dict[str, Any]
) -> int:
    import uvloop

    from ...ledger.runtime.garbage_collector import rare_collections
    from ..output.terminal import complain
    from .invocation import Invocation

    try:
        with rare_collections():
            return YES if uvloop.run(body(Invocation(**shared))) else NO
    except (Conflict, NotFound) as error:
        complain(str(error))
        return NO
    except CounterfoilError as error:
        complain(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.stderr.flush()
        os._exit(YES)
    except Exception as error:
        if os.environ.get("COUNTERFOIL_DEBUG"):
            raise
        complain(f"Unexpected {describe(error)}. Set COUNTERFOIL_DEBUG=1 to see where.")
    return COULD_NOT_RUN
