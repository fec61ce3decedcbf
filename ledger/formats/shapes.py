"""Checks a record from outside against a model. A message names the field, never its value."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, ValidationInfo

from ..errors import InputError, suggest
from . import values


class Shape(BaseModel):
    """An unknown key is an error, since a misspelt condition would otherwise go unchecked."""

    model_config = ConfigDict(frozen=True, defer_build=True, strict=True, extra="forbid")


S = TypeVar("S", bound=Shape)


def _id(value: object, info: ValidationInfo) -> str | int:
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise ValueError(f"`{info.field_name}` must be text or a whole number.")
    if problem := values.id_problem(str(value), f"`{info.field_name}`"):
        raise ValueError(problem)
    return value


Id = Annotated[str | int, PlainValidator(_id, json_schema_input_type=str | int)]

_PLAINER = {
    "missing": "is missing. Supply it",
    "string_type": "must be text. Put quotes around it",
    "string_unicode": "holds half of a surrogate pair. Send valid Unicode",
    "bool_type": "must be true or false, without quotes",
    "dict_type": "must be an object",
    "model_type": "must be an object",
}


def shaped(model: type[S], value: object, name: str) -> S:
    """`name` says what the value should be, such as "a claim"."""
    if isinstance(value, model):
        return value
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be an object, with keys {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(dict(value))
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(_explain(faults[0], model, name)) from None


def _explain(fault: Mapping[str, Any], model: type[Shape], name: str) -> str:
    field = ".".join(map(str, fault["loc"]))[:60]
    if fault["type"] == "extra_forbidden":
        return f"{field!r} is not known in {name}. {suggest(field, model.model_fields)}"
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    cause = _PLAINER.get(fault["type"]) or f"is not valid: {fault['msg']}"
    return f"`{field}` in {name} {cause}." if field else f"{name} {cause}."
