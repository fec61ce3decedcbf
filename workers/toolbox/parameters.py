"""Reads a function's signature, and refuses one that JSON cannot serve."""

import inspect
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from pydantic import TypeAdapter
from pydantic.errors import PydanticInvalidForJsonSchema, PydanticSchemaGenerationError

from ...ledger.errors import ConfigError, describe
from ..answers import Context

_NOT_JSON = (PydanticSchemaGenerationError, PydanticInvalidForJsonSchema)


def is_context(parameter: Parameter) -> bool:
    if parameter.annotation in (Context, Context | None, "Context"):
        return True
    return parameter.name == "ctx" and parameter.annotation is Parameter.empty


def open_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Leaves out the parameters that a `partial` has fixed, which no model may see or change."""
    fixed = getattr(function, "keywords", None) or ()
    return {n: p for n, p in _signature(function).parameters.items() if n not in fixed}


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        raise ConfigError("it has no signature. Wrap it in a function of your own.") from None


def resolved_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Evaluates the annotations, so that no framework needs the function's own globals."""
    signature = _signature(function)
    source = inspect.unwrap(getattr(function, "func", function))
    names = getattr(source if inspect.isroutine(source) else source.__call__, "__globals__", {})

    def resolved(annotation: Any) -> Any:
        holder = type("Holder", (), {"__annotations__": {"it": annotation}})
        return typing.get_type_hints(holder, names, {}, include_extras=True)["it"]

    parameters = []
    for parameter in open_parameters(function).values():
        try:
            parameters.append(parameter.replace(annotation=resolved(parameter.annotation)))
        except Exception as error:
            raise ConfigError(
                f"the type of {parameter.name!r} cannot be found ({describe(error)}). "
                "Define or import it at the top of the module, before the tool."
            ) from None
    try:
        returns = resolved(signature.return_annotation)
    except Exception:  # Perhaps only type checkers import it. Each result is checked anyway.
        returns = Any
    return inspect.Signature(parameters, return_annotation=returns)


def require_json(parameter: Parameter) -> None:
    name = parameter.name
    if parameter.kind is Parameter.VAR_POSITIONAL:
        raise ConfigError(f"*{name} has no names to store values under. Take a list instead.")
    if name in ("self", "cls"):
        raise ConfigError(
            f"{name!r} cannot be stored. Pass a bound method: tools.tool(shop.refund)."
        )
    if parameter.annotation is Parameter.empty:
        return
    try:
        TypeAdapter(parameter.annotation).json_schema()
    except _NOT_JSON:
        raise ConfigError(
            f"parameter {name!r} is a {inspect.formatannotation(parameter.annotation)}, which "
            "JSON cannot hold. Take an id or a pydantic model, and find the object inside the tool."
        ) from None
    except Exception as error:
        raise ConfigError(f"parameter {name!r}: {str(error).splitlines()[0]}") from None


def require_json_result(annotation: Any) -> None:
    if annotation is Parameter.empty:
        return
    try:
        # A class of an SDK's own may well be a dict underneath. Only its result can tell.
        if not (inspect.isclass(annotation) and issubclass(annotation, Mapping | list | str | int)):
            TypeAdapter(annotation).json_schema(mode="serialization")
    except _NOT_JSON:
        raise ConfigError(
            f"it returns a {inspect.formatannotation(annotation)}, which JSON cannot hold. "
            "Return a dict, a pydantic model or a Receipt."
        ) from None
    except Exception:  # pydantic cannot judge this type. Each result is checked anyway.
        return
