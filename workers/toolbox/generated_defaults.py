"""Refuses a tool whose generated default, such as a UUID, would make every repeat look new.

The checks run when the function is decorated, on pydantic's core schema of its parameters.
"""

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Any

from ...ledger.errors import ConfigError
from ...producers.actions.origins import generated_id

_Schema = dict[str, Any]  # A part of pydantic's core schema of the args.
_CLOCK_TICK_SECONDS = 0.002
# A factory that rounds the time gives equal values a tick apart, so it is known by what it calls.
_CLOCKS = frozenset({"time", "time_ns", "strftime", "ctime", "now", "utcnow", "today"})


def require_steady_dataclasses(schema: _Schema) -> None:
    """Unlike a pydantic model, a dataclass does not record which of its fields it was given."""
    for part in _parts(schema):
        for field in _fields(part) if part.get("type") == "dataclass" else ():
            if _is_generated(field.schema):
                raise ConfigError(
                    f"{field.owner}.{field.name} gets a new value each time, so a repeated call "
                    f"could not be told from a new one. Make {field.owner} a pydantic model, or "
                    "give the field the default None and generate its value inside the tool."
                )


def require_steady_id(schema: _Schema, paths: Iterable[str]) -> None:
    """Refuses an `action_id` template if one of its paths leads to a generated default."""
    named = {part["ref"]: part for part in _parts(schema) if isinstance(part.get("ref"), str)}
    for path in paths:
        root, *steps = path.split(".")
        holders = [schema] if root == "args" else []
        for step in (step for step in steps if not step.isdecimal()):
            fields = [f for h in holders for f in _nearest_fields(h, named) if f.name == step]
            holders = [field.schema for field in fields]
        if steps and any(map(_is_generated, holders)):
            raise ConfigError(generated_id(path))


@dataclasses.dataclass
class _Field:
    owner: str
    name: str
    schema: _Schema


def _parts(schema: Any, *, stop_at_classes: bool = False) -> Iterator[_Schema]:
    if isinstance(schema, dict):
        yield schema
        if stop_at_classes and schema.get("type") in ("model", "dataclass"):
            return
        skipped = ("metadata", "default") if isinstance(schema.get("type"), str) else ()
        schema = [item for key, item in schema.items() if key not in skipped]
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _parts(item, stop_at_classes=stop_at_classes)


def _fields(holder: _Schema) -> Iterator[_Field]:
    """Yields the fields of a model or a dataclass, under the names that they have in JSON."""
    inner = holder["schema"]
    while "fields" not in inner and "schema" in inner:  # Its validators wrap the fields.
        inner = inner["schema"]
    fields = inner.get("fields", ())
    pairs = fields.items() if isinstance(fields, dict) else [(f["name"], f) for f in fields]
    for name, field in pairs:
        key = field.get("serialization_alias") or name
        yield _Field(holder["cls"].__name__, key, field["schema"])


def _nearest_fields(schema: _Schema, named: dict[str, _Schema]) -> Iterator[_Field]:
    """Yields the fields of the outermost classes in a schema, through lists and unions."""
    if schema.get("type") == "definitions":
        schema = schema["schema"]
    for part in _parts(schema, stop_at_classes=True):
        target = named.get(part["schema_ref"], {}) if part.get("type") == "definition-ref" else part
        for found in _parts(target, stop_at_classes=True) if target is not part else [part]:
            if found.get("type") in ("model", "dataclass"):
                yield from _fields(found)


def reads_the_clock(factory: object) -> bool:
    names = getattr(getattr(factory, "__code__", None), "co_names", ())
    return not _CLOCKS.isdisjoint([*names, getattr(factory, "__name__", "")])


def _is_generated(field: _Schema) -> bool:
    factory: Callable[[], Any] | None = field.get("default_factory")
    if factory is None or factory in (list, dict, set, tuple):
        return False
    if reads_the_clock(factory):
        return True
    try:
        first = factory()
        time.sleep(_CLOCK_TICK_SECONDS)
        return isinstance(first, date) or bool(first != factory())
    except Exception:  # It needs the other fields, or a request in hand.
        return False
