"""Lists what the installed Counterfoil offers to programs, one fact to a line.

    python tests/releases/surface.py > tests/releases/VERSION/surface.txt

Run it once for each release. A release's list is never edited, and every line of it must stay true.
"""

import dataclasses
import functools
import inspect
import typing
from importlib import import_module

import typer
from pydantic import BaseModel

from counterfoil.ledger.config.schema import Config
from counterfoil.ops.cli import app as cli
from counterfoil.ops.console.routes import add_console
from counterfoil.producers.api import create_app

MODULES = [
    "counterfoil",
    "counterfoil.ledger",
    "counterfoil.projections",
    "counterfoil.producers",
    "counterfoil.producers.api",
    "counterfoil.producers.webhooks",
    "counterfoil.workers",
]
PLAIN = (str, int, float, bool, type(None))


def of_function(name, function):
    """A new parameter is fine if it is optional and moves no other."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    gathering = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in gathering]
    yield f"{name} needs ({', '.join(needed)})"
    if inspect.iscoroutinefunction(function):
        yield f"{name} is awaited"
    for place, p in enumerate(parameters):
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes {p.name} in place {place}"
        if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD):
            default = f"={p.default!r}" if isinstance(p.default, PLAIN) else ""
            yield f"{name} takes {p.name}{default} by name"
            if default:  # A release may have needed it.
                yield f"{name} takes {p.name} by name"


def of_class(name, class_):
    ours = [base for base in class_.__mro__ if base.__module__.startswith("counterfoil")]
    if issubclass(class_, Exception):
        yield from (f"{name} is a {base.__name__}" for base in class_.__mro__[1:-2])
    if issubclass(class_, BaseModel):
        yield from (f"{name} has {field}" for field in class_.model_fields)
    elif dataclasses.is_dataclass(class_):
        yield from (f"{name} has {field.name}" for field in dataclasses.fields(class_))
    if any("__init__" in vars(base) for base in ours):
        yield from of_function(name, class_.__init__)
    for member, value in {k: v for base in ours[::-1] for k, v in vars(base).items()}.items():
        if member.endswith(("enter__", "exit__")) or isinstance(value, property):
            if not member.startswith("_") or member.endswith("__"):
                yield f"{name} has {member}"
        elif inspect.isfunction(value) and not member.startswith("_"):
            yield from of_function(f"{name}.{member}", value)


def python():
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", ()):
            yield f"{module.__name__} exports {name}"
            value = getattr(module, name)
            if not inspect.ismodule(value):
                yield from (of_class if inspect.isclass(value) else of_function)(name, value)


def of_command(name, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield f"{name} needs ({', '.join(p.name for p in command.params if p.required)})"
    for place, argument in enumerate(arguments):
        yield f"{name} takes {argument.name} in place {place}"
    for option in command.params:
        if option not in arguments:
            kind = "flag" if option.is_flag else "option"
            yield from (f"{name} has the {kind} {o}" for o in option.opts + option.secondary_opts)
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{name} {word}", subcommand)


def commands():
    root = typer.main.get_command(cli.app)
    root.commands = {name: cli.load(name) for name in root.commands}
    return of_command("counterfoil", root)


def routes():
    app = create_app(None)
    for path, operations in app.openapi()["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield from (f"{route} may answer {status}" for status in operation["responses"])
            yield from (f"{route} takes {p['name']}" for p in operation.get("parameters", ()))
            for content in operation.get("requestBody", {}).get("content", {}).values():
                body = content.get("schema", {})
                yield f"{route} needs ({', '.join(body.get('required', ()))})"
                yield from (f"{route} reads {field}" for field in body.get("properties", ()))
    known = len(app.routes)
    add_console(app)
    for page in app.routes[known:]:
        yield from (f"{method} {page.path} is in the console" for method in page.methods)


def of_type(name, annotation):
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"config {name} may be {value}" for value in typing.get_args(annotation))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        fields = {field.alias or key: field for key, field in annotation.model_fields.items()}
        needed = sorted(key for key, field in fields.items() if field.is_required())
        yield f"config {name or 'file'} needs ({', '.join(needed)})"
        for key, field in fields.items():
            path = f"{name}.{key}".lstrip(".")
            yield f"config has {path}"
            if isinstance(field.default, PLAIN) and field.default is not None:
                yield f"config {path} is {field.default!r} by default"
            yield from of_type(path, field.annotation)
    else:
        for part in typing.get_args(annotation):
            yield from of_type(name, part)


@functools.cache
def surface():
    return {*python(), *commands(), *routes(), *of_type("", Config)}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
