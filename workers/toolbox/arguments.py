"""A function's parameters as JSON: their schema, and the way from a call to args and back."""

import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from inspect import Parameter
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from ...ledger import values
from ...ledger.errors import InputError, describe
from .parameters import is_context, require_json, require_json_result, resolved_signature

_MAX_PROBLEMS = 5
_ABSENT = object()


class Arguments:
    def __init__(self, function: Callable[..., Any]) -> None:
        signature = resolved_signature(function)
        self._parameters = list(signature.parameters.values())
        visible = [parameter for parameter in self._parameters if not is_context(parameter)]
        self.context_names = [p.name for p in self._parameters if is_context(p)]
        # Fields are numbered, since pydantic reserves names such as `schema` and `_private`.
        self._named = {f"p{n}": p for n, p in enumerate(visible) if p.kind is not p.VAR_KEYWORD}
        for parameter in visible:
            require_json(parameter)
        require_json_result(signature.return_annotation)
        self._stored_defaults = {key for key, p in self._named.items() if _default_is_storable(p)}
        fields = {key: _field(p, key in self._stored_defaults) for key, p in self._named.items()}
        is_open = len(visible) > len(self._named)
        settings = ConfigDict(extra="allow" if is_open else "forbid")
        self._model: type[BaseModel] = create_model("Args", __config__=settings, **fields)
        self.schema = self._model.model_json_schema()
        del self.schema["title"]
        returns = signature.return_annotation
        self.signature = inspect.Signature(
            visible,
            return_annotation=returns if returns in (dict, Parameter.empty) else dict[str, Any],
        )

    def by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Only positions are checked here. A wrong name is a model's mistake, and is refused."""
        by_position = self.signature.bind_partial(*args).arguments
        if twice := by_position.keys() & kwargs.keys():
            raise TypeError(f"multiple values for argument {min(twice)!r}")
        return {**by_position, **kwargs}

    def encode(self, given: dict[str, Any]) -> dict[str, Any]:
        """The args to store. The function runs from them, so they must give the same values."""
        defaults = {p.name: _declared(p)[1] for p in self._named.values()}
        given = {name: v for name, v in given.items() if v is not defaults.get(name, _ABSENT)}
        try:
            model = self._model.model_validate(given)
            model.model_fields_set.update(self._stored_defaults)  # For conditions and templates.
            wanted = _dump(model, "python")
            # A model's unset fields stay unset, unless it cannot be read back without them.
            for exclude_unset in (True, False):
                args = _as_json(model, exclude_unset)
                if not (changed := self._changed(args, wanted)):
                    return args
        except InputError:
            raise
        except Exception as error:
            raise InputError(_problems(error)) from None
        raise InputError(
            f"{changed} would not reach the function unchanged. Give the parameter a type that "
            "JSON holds, with no secret and no validator that alters a valid value."
        )

    def _changed(self, args: dict[str, Any], wanted: dict[str, Any]) -> str:
        try:
            again = self._model.model_validate_json(values.encode(args))
        except ValidationError as error:
            return ".".join(["args", *map(str, error.errors()[0]["loc"][:1])])
        got = _dump(again, "python")
        return ", ".join(f"args.{name}" for name in wanted if not _same(wanted[name], got[name]))

    def decode(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            model = self._model.model_validate_json(values.encode(args))
        except Exception as error:
            raise InputError(_problems(error)) from None
        named = {parameter.name: getattr(model, key) for key, parameter in self._named.items()}
        return (model.model_extra or {}) | named


def as_given(given: dict[str, Any]) -> Any:
    """Args that did not validate, as near to JSON as they come, for the record of the refusal."""
    try:
        return to_jsonable_python(given)
    except Exception:
        return given


def _declared(parameter: Parameter) -> tuple[Any, Any]:
    """Its type and default, wherever it has a `Field`."""
    kind = Any if parameter.annotation is Parameter.empty else parameter.annotation
    if isinstance(info := parameter.default, FieldInfo):
        has_value = not info.is_required() and info.default_factory is None
        return Annotated[kind, info], info.default if has_value else Parameter.empty
    return kind, parameter.default


def _default_is_storable(parameter: Parameter) -> bool:
    """Not a sentinel, a connection, or the None of `limit: int = None`."""
    kind, default = _declared(parameter)
    try:
        adapter = TypeAdapter(kind)
        return _same(adapter.validate_json(adapter.dump_json(default, warnings=False)), default)
    except Exception:
        return False


def _field(parameter: Parameter, stores_default: bool) -> Any:
    (kind, default), name = _declared(parameter), parameter.name
    alias = Field(alias=name, validation_alias=name, serialization_alias=name)
    annotated = Annotated[kind, alias]  # type: ignore[valid-type]
    if default is Parameter.empty or isinstance(parameter.default, FieldInfo):
        return annotated
    return annotated, default if stores_default else Field(default_factory=lambda: default)


def _dump(model: BaseModel, mode: str, exclude_unset: bool = False) -> dict[str, Any]:
    return model.model_dump(
        mode=mode,
        include=model.model_fields_set,
        exclude_unset=exclude_unset,
        by_alias=True,
        round_trip=True,
        warnings=False,
    )


def _as_json(model: BaseModel, exclude_unset: bool) -> dict[str, Any]:
    python, json = (_dump(model, mode, exclude_unset) for mode in ("python", "json"))
    args: dict[str, Any] = values.checked(_steady(python, json), "args")
    return args


def _steady(python: Any, json: Any) -> Any:
    """Sets in one order, since ids come from args; decimals as numbers, which costs can read."""
    if isinstance(python, Decimal) and Decimal(repr(float(python))) == python:
        return float(python)
    if isinstance(python, set | frozenset) and isinstance(json, list):
        return sorted(json, key=values.canonical)
    if isinstance(python, dict) and isinstance(json, dict) and len(python) == len(json):
        return dict(zip(json, map(_steady, python.values(), json.values()), strict=True))
    if isinstance(python, list | tuple) and isinstance(json, list) and len(python) == len(json):
        return list(map(_steady, python, json))
    return json


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)


def _problems(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"They cannot be stored as JSON ({describe(error)})."
    found = error.errors()[:_MAX_PROBLEMS]
    return "; ".join(f"{'.'.join(['args', *map(str, e['loc'])])}: {e['msg']}" for e in found) + "."
